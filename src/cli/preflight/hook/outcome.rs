//! The lines that say what a report means for a transaction.

use crate::diagnose::policy::Outcome;
use crate::hooks::Manager;
use crate::model::prose::first_of;
use crate::model::report::ModuleResult;
use crate::report::{Page, Style};

const NAMES_SHOWN: usize = 6;

pub fn goes_on(outcome: &Outcome<'_>, kernels: &str) -> String {
    let (mut page, clause) = (Page::new(false), clause(outcome, kernels));
    match outcome {
        Outcome::Passes => page.labelled(Style::Good, "modcheck", &clause),
        _ => page.labelled(Style::Warning, "modcheck: warning", &format!("{clause}; the transaction goes on")),
    };
    page.finish()
}

pub fn stopped(outcome: &Outcome<'_>, kernels: &str, manager: Manager) -> String {
    // sudo drops a variable that is set before it.
    let sudo = if std::env::var_os("SUDO_USER").is_some() { "sudo " } else { "" };
    let mut page = Page::new(false);
    page.labelled(Style::Error, "modcheck", &format!("the transaction is stopped: {}", clause(outcome, kernels)));
    page.line("None of its packages has been unpacked. To go on anyway, repeat the command with this variable:");
    page.line(format!("  {sudo}MODCHECK_PREFLIGHT=skip {manager} ..."));
    page.line("To be only warned from now on, run `modcheck preflight enable` without --block.");
    page.finish()
}

fn clause(outcome: &Outcome<'_>, kernels: &str) -> String {
    match outcome {
        Outcome::Incomplete => "preflight could not check everything".to_owned(),
        Outcome::FailsInUse(results) => format!("{}, in use here, will not work on {kernels}", names(results)),
        Outcome::Fails(results) => format!("{} will not work on {kernels}", names(results)),
        Outcome::Unknown(results) => format!("it is not known whether {} will work on {kernels}", names(results)),
        Outcome::Passes => format!("preflight found nothing that {kernels} will break"),
    }
}

fn names(results: &[&ModuleResult]) -> String {
    let names = results.iter().map(|it| it.package.as_ref().map(|package| &package.name).or(it.module.as_ref()));
    first_of(NAMES_SHOWN, names.map(|name| name.map_or("a module", String::as_str)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn result(module: &str, verdict: &str, in_use: Option<bool>, accepted: bool) -> Value {
        json!({ "module": module, "verdict": verdict, "in_use": in_use, "accepted": accepted,
                "unchecked": [], "kernel_log": [], "findings": [] })
    }

    fn outcome(results: &[Value], errors: &[Value]) -> String {
        let report = json!({ "schema": 1, "targets": [], "errors": errors, "results": results });
        clause(&Outcome::of(&serde_json::from_value(report).unwrap()), "6.1")
    }

    #[test]
    fn only_a_certain_failure_in_use_that_is_not_accepted_can_stop_a_transaction() {
        let mut results =
            vec![result("fine", "loads", Some(true), false), result("known", "refused", Some(true), true)];
        assert_eq!(outcome(&results, &[]), "preflight found nothing that 6.1 will break");
        results.push(result("unbuilt", "unknown", Some(true), false));
        assert_eq!(outcome(&results, &[]), "it is not known whether unbuilt will work on 6.1");
        results.extend([result("idle", "refused", Some(false), false), result("unseen", "refused", None, false)]);
        assert_eq!(outcome(&results, &[]), "idle and unseen will not work on 6.1");
        results.extend([result("zfs", "refused", Some(true), false), result("drbd", "defective", Some(true), false)]);
        assert_eq!(outcome(&results, &[]), "zfs and drbd, in use here, will not work on 6.1");
        assert_eq!(
            outcome(&results, &[json!({ "input": "zfs-dkms.deb", "message": "is cut short" })]),
            "preflight could not check everything"
        );
    }
}
