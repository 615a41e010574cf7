//! What a report means for a transaction, and the lines that say so.

use crate::hooks::Manager;
use crate::model::prose::first_of;
use crate::model::report::{ModuleResult, Report, Status};
use crate::report::{Page, Style};

const NAMES_SHOWN: usize = 6;

/// The first of these that applies, with the names of the packages and modules that it is about.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It comes first, because what could not be read may be the very package that fixes a failure.
    Incomplete,
    FailsInUse(String),
    Fails(String),
    Unknown(String),
    Passes,
}

impl Outcome {
    pub fn of(report: &Report) -> Outcome {
        let with = |status: Status| report.results.iter().filter(move |result| result.status(false) == status);
        let in_use = with(Status::Failed).filter(|result| result.in_use == Some(true));
        (!report.errors.is_empty())
            .then_some(Outcome::Incomplete)
            .or_else(|| names(in_use).map(Outcome::FailsInUse))
            .or_else(|| names(with(Status::Failed)).map(Outcome::Fails))
            .or_else(|| names(with(Status::Unknown)).map(Outcome::Unknown))
            .unwrap_or(Outcome::Passes)
    }

    pub fn goes_on(&self, kernels: &str) -> String {
        let (mut page, clause) = (Page::new(false), self.clause(kernels));
        match self {
            Outcome::Passes => page.labelled(Style::Good, "modcheck", &clause),
            _ => page.labelled(Style::Warning, "modcheck: warning", &format!("{clause}; the transaction goes on")),
        };
        page.finish()
    }

    pub fn stopped(&self, kernels: &str, manager: Manager) -> String {
        // sudo drops a variable that is set before it.
        let sudo = if std::env::var_os("SUDO_USER").is_some() { "sudo " } else { "" };
        let mut page = Page::new(false);
        page.labelled(Style::Error, "modcheck", &format!("the transaction is stopped: {}", self.clause(kernels)));
        page.line("None of its packages has been unpacked. To go on anyway, repeat the command with this variable:");
        page.line(format!("  {sudo}MODCHECK_PREFLIGHT=skip {manager} ..."));
        page.line("To be only warned from now on, run `modcheck preflight enable` without --block.");
        page.finish()
    }

    fn clause(&self, kernels: &str) -> String {
        match self {
            Outcome::Incomplete => "preflight could not check everything".to_owned(),
            Outcome::FailsInUse(names) => format!("{names}, in use here, will not work on {kernels}"),
            Outcome::Fails(names) => format!("{names} will not work on {kernels}"),
            Outcome::Unknown(names) => format!("it is not known whether {names} will work on {kernels}"),
            Outcome::Passes => format!("preflight found nothing that {kernels} will break"),
        }
    }
}

/// None if there are no results.
fn names<'a>(results: impl Iterator<Item = &'a ModuleResult>) -> Option<String> {
    let name = |result: &'a ModuleResult| {
        let package = result.package.as_ref().map(|package| package.name.as_str());
        package.or(result.module.as_deref()).unwrap_or("a module")
    };
    Some(first_of(NAMES_SHOWN, results.map(name))).filter(|names| !names.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn result(module: &str, verdict: &str, in_use: Option<bool>, accepted: bool) -> Value {
        json!({ "module": module, "verdict": verdict, "in_use": in_use, "accepted": accepted,
                "unchecked": [], "kernel_log": [], "findings": [] })
    }

    fn outcome(results: &[Value], errors: &[Value]) -> Outcome {
        let report = json!({ "schema": 1, "targets": [], "errors": errors, "results": results });
        Outcome::of(&serde_json::from_value(report).unwrap())
    }

    #[test]
    fn only_a_certain_failure_in_use_that_is_not_accepted_can_stop_a_transaction() {
        let mut results =
            vec![result("fine", "loads", Some(true), false), result("known", "refused", Some(true), true)];
        assert_eq!(outcome(&results, &[]), Outcome::Passes);
        results.push(result("unbuilt", "unknown", Some(true), false));
        assert_eq!(outcome(&results, &[]), Outcome::Unknown("unbuilt".into()));
        results.extend([result("idle", "refused", Some(false), false), result("unseen", "refused", None, false)]);
        assert_eq!(outcome(&results, &[]), Outcome::Fails("idle and unseen".into()));
        results.extend([result("zfs", "refused", Some(true), false), result("drbd", "defective", Some(true), false)]);
        assert_eq!(outcome(&results, &[]), Outcome::FailsInUse("zfs and drbd".into()));
        assert_eq!(
            outcome(&results, &[json!({ "input": "zfs-dkms.deb", "message": "is cut short" })]),
            Outcome::Incomplete
        );
    }
}
