//! What release 0.1 wrote or offered, which every later one must take.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs;
use std::process::ExitCode;

use modcheck::{
    Checker, Code, Error, Finding, Fix, InputError, ModuleResult, NeededBy, PackageSummary, ProviderSummary, Reason,
    Scope, Severity, Status, Symbol, TargetSummary, Verdict,
};

use crate::support::*;

const MODULE: &str = "examples/drbd-on-ofed/drbd-9.2.3/drbd_transport_rdma.ko";

fn released(file: &str) -> String {
    project_path(&format!("tests/fixtures/released/0.1/{file}"))
}

#[test]
fn its_snapshot_gives_the_verdict_and_the_fix_of_its_machine() {
    let module = project_path(MODULE);
    let on_machine =
        Report::of(modcheck().args(["--root", &project_path("examples/drbd-on-ofed/root"), &module])).only();
    let on_snapshot = Machine::empty().check(&["-k", &released("ofed.snapshot"), &module]).only();
    assert_eq!(on_snapshot.refused_for("ofed-mismatch"), on_machine.refused_for("ofed-mismatch"));
}

#[test]
fn its_records_and_configuration_are_read() {
    let (machine, kernel) = Machine::with_ofed();
    assert_has(&machine.flags(&["--db", &released("records"), "drbd"]), &[OFED_TREE]);
    machine.install(&kernel, "extra", &kernel.rdma_user("smc_diag", KERNEL));
    let config = fs::read_to_string(released("config.toml")).unwrap();
    machine.write("/etc/modcheck/config.toml", config.replace("ofed-addon-missing", "ofed-mismatch"));
    assert!(machine.scan(&[]).module("smc_diag").accepted);
}

#[test]
fn its_report_is_summed_up_and_read_by_the_library() {
    let run = Run::of(modcheck().args(["summary", &released("node.json")]));
    assert_has(&run.exits(1).stdout, &["ofed-mismatch", "drbd_transport_rdma"]);
    let report: modcheck::Report = serde_json::from_str(&fs::read_to_string(released("node.json")).unwrap()).unwrap();
    assert_eq!(report.status(false), Status::Failed);
}

/// Most of this test is that it compiles.
#[test]
fn every_public_item_keeps_its_type() {
    fn is_value<T: Clone + std::fmt::Debug + Eq + Send + Sync>() {}
    fn is_json<T: serde::Serialize + serde::de::DeserializeOwned>() {}
    macro_rules! each {
        ($test:ident: $($kind:ty),*) => { $($test::<$kind>();)* };
    }
    each!(is_value: NeededBy, PackageSummary, Reason, Code, Error, Finding, Fix, InputError, ModuleResult, ProviderSummary, modcheck::Report, Scope, Severity, Status, Symbol, TargetSummary, Verdict);
    each!(is_json: NeededBy, PackageSummary, Reason, Code, Finding, Fix, InputError, ModuleResult, ProviderSummary, modcheck::Report, Severity, Symbol, TargetSummary, Verdict);
    let _: fn() -> ExitCode = modcheck::run_command_line;

    let checker: Checker = Checker::new().root(project_path("examples/drbd-on-ofed/root")).kernel(RELEASE);
    let error: Error = Checker::default().symvers("/nowhere").extra_symvers("/nowhere").check(["x"]).unwrap_err();
    assert!((&error as &dyn std::error::Error).to_string().contains("/nowhere"));
    for scope in [Scope::default(), Scope::Affected, Scope::All, Scope::InUse] {
        assert_eq!(checker.clone().scan(scope).unwrap().targets.len(), 1);
    }
    let report = checker.check([OsString::from(project_path(MODULE)), "absent".into()]).unwrap();
    assert_eq!((report.status(true), modcheck::Report::default().status(true)), (Status::CouldNotRun, Status::Passed));
    let modcheck::Report { schema, targets, errors, warnings, results, .. } = report;
    let _: (u32, Vec<String>) = (schema, warnings);
    let InputError { input, message, .. } = errors[0].clone();
    let TargetSummary { kernel, providers, source, .. } = targets[0].clone();
    let ProviderSummary { name, version, .. } = providers[0].clone();
    let _: ([String; 3], [Option<String>; 3]) = ([message, kernel, name], [input, source, version]);
    let ModuleResult {
        module,
        version,
        path,
        kernel,
        target,
        feature,
        verdict,
        accepted,
        accepted_reason,
        unchecked,
        kernel_log,
        findings,
        ..
    } = results[0].clone();
    let _: ([Option<String>; 6], Option<usize>, bool) =
        ([module, version, path, kernel, feature, accepted_reason], target, accepted);
    let ModuleResult { package, in_use, needed_by, build_log, .. } = results[0].clone();
    let package = package.map(|PackageSummary { name, version, .. }| [name, version]);
    let _: (Option<[String; 2]>, Option<bool>, Option<NeededBy>, Option<String>) =
        (package, in_use, needed_by, build_log);
    let _: Option<Reason> = findings[0].reason;
    let needs = [NeededBy::RootFilesystem, NeededBy::Initramfs, NeededBy::Loaded, NeededBy::Boot, NeededBy::Hardware];
    assert_eq!(
        serde_json::json!(needs),
        serde_json::json!(["root-filesystem", "initramfs", "loaded", "boot", "hardware"])
    );
    let reasons = [
        Reason::KernelApi,
        Reason::UnsupportedKernel,
        Reason::Recipe,
        Reason::Toolchain,
        Reason::Headers,
        Reason::DkmsState,
        Reason::Unrecognized,
    ];
    assert_eq!(
        reasons.map(|reason| serde_json::json!(reason).as_str().unwrap().to_owned()).join(" "),
        "kernel-api unsupported-kernel recipe toolchain headers dkms-state unrecognized"
    );
    let Finding { code, severity, message, details, symbols, fixes, notes, caused_by, .. } = findings[0].clone();
    let Symbol { name, wanted, found, provider, provider_path, kernel_own, .. } = symbols[0].clone();
    let Fix { summary, cwd, commands, .. } = fixes[0].clone();
    let _: ([String; 3], [Vec<String>; 5]) =
        ([message, name, summary], [unchecked, kernel_log, details, notes, commands]);
    let _: [Option<String>; 8] =
        [caused_by, wanted, found, provider, provider_path, kernel_own, cwd, Symbol::default().found];
    assert_eq!(format!("{verdict} {severity} {code}"), "refused error ofed-mismatch");

    // These three may be matched with no wildcard, and sorted.
    let (Verdict::Refused | Verdict::Defective | Verdict::Unknown | Verdict::Loads) = verdict;
    let (Severity::Error | Severity::Warning | Severity::Note) = severity;
    let (Status::CouldNotRun | Status::Failed | Status::Unknown | Status::Passed) = Status::Passed;
    assert!([Verdict::Refused, Verdict::Defective, Verdict::Unknown, Verdict::Loads].is_sorted());
    assert_eq!(
        Vec::from_iter(
            BTreeSet::from([Status::Passed, Status::Unknown, Status::Failed, Status::CouldNotRun])
                .into_iter()
                .map(Status::code)
        ),
        [2, 1, 3, 0]
    );
    use Code::*;
    let codes = HashSet::from([
        (OfedMismatch, "ofed-mismatch"),
        (OfedMissing, "ofed-missing"),
        (OfedAddonMissing, "ofed-addon-missing"),
        (ProviderMismatch, "provider-mismatch"),
        (WrongKernel, "wrong-kernel"),
        (MissingSymbol, "missing-symbol"),
        (NoSymbolVersion, "no-symbol-version"),
        (GplOnly, "gpl-only"),
        (Namespace, "namespace"),
        (DuplicateExport, "duplicate-export"),
        (Signature, "signature"),
        (Btf, "btf"),
        (Blacklisted, "blacklisted"),
        (WrongArch, "wrong-arch"),
        (BadElf, "bad-elf"),
        (DependencyRefused, "dependency-refused"),
        (HeaderMix, "header-mix"),
        (DummyModule, "dummy-module"),
        (StaleCopy, "stale-copy"),
        (ModuleMissing, "module-missing"),
        (EvidenceMissing, "evidence-missing"),
        (DevelMissing, "devel-missing"),
        (BuildFailed, "build-failed"),
        (RuntimeFault, "runtime-fault"),
        (NotAModuleFault, "not-a-module-fault"),
        (Assumed, "assumed"),
        (OutsideStablelist, "outside-stablelist"),
    ]);
    for (code, name) in codes {
        assert_eq!((name.parse(), <&str>::from(code)), (Ok(code), name));
    }
}
