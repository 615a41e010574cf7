//! Built for another kernel, or another configuration of this one.

use super::{Failure, Failures, symbols, tally};
use crate::diagnose::judge::{Case, Judge};
use crate::diagnose::rebuild::Rebuild;
use crate::loader::{Refusal, Tolerated, VersionFault};
use crate::model::export::{MODULE_LAYOUT, VMLINUX};
use crate::model::finding::{Code, Finding, Severity, Symbol};

/// Whether the kernel proper is not the one that the module was built for.
pub(super) fn is_another(case: &Case, failed: &Failures<'_>) -> bool {
    case.outcome.refusals.iter().any(is_about_the_kernel)
        || failed.0.iter().any(|failure| failure.differs() && failure.is_from_vmlinux())
}

fn is_about_the_kernel(refusal: &Refusal) -> bool {
    matches!(
        refusal,
        Refusal::StructSize
            | Refusal::Layout(VersionFault::Differs | VersionFault::NoTable)
            | Refusal::Vermagic
            | Refusal::NoVermagic
            | Refusal::Livepatch
            | Refusal::ExportsUnflagged
            | Refusal::ExportsUnversioned
    )
}

/// Takes every CRC that is still unexplained, since only the kernel and its own modules are left to differ.
pub(super) fn finding(judge: &Judge<'_>, case: &Case, failed: &mut Failures<'_>) -> Option<Finding> {
    let (target, module) = (judge.target, &case.file.module);
    if !is_another(case, failed) && !failed.0.iter().any(Failure::differs) {
        return None;
    }
    let other_release = module.built_for().filter(|built| *built != target.name && target.kernel.release.is_some());
    // Kernels drop exports, but a dependency that is not installed is a cause of its own.
    let has_its_dependencies = super::imports::absent_dependencies(judge, case).is_empty();
    let failures = failed.take(|failure| match failure.fault {
        crate::loader::ImportFault::Version(fault) => fault != VersionFault::NotListed,
        _ => failure.is_absent() && other_release.is_some() && has_its_dependencies,
    });
    let message = match other_release {
        Some(release) => format!("built for kernel {release}"),
        None if target.kernel.release.is_none() => "built for another kernel than this table's".to_owned(),
        None => "built for another build or configuration of this kernel".to_owned(),
    };
    let mut finding = Finding::error(Code::WrongKernel, message)
        .details(case.outcome.refusals.iter().filter_map(|refusal| detail(judge, case, refusal)))
        .details((!failures.is_empty()).then(|| format!("{}.", tally(case, &failures))));
    if case.outcome.refusals.contains(&Refusal::Layout(VersionFault::Differs)) {
        finding.symbols.push(Symbol {
            wanted: module.layout.either().map(|crc| crc.to_string()),
            found: target.layout.map(|crc| crc.to_string()),
            provider: Some(VMLINUX.to_owned()),
            ..Symbol::named(MODULE_LAYOUT)
        });
    }
    Some(Rebuild::of_case(judge, case).mend(finding.symbols(symbols(&failures))))
}

fn detail(judge: &Judge<'_>, case: &Case, refusal: &Refusal) -> Option<String> {
    let (kernel, module) = (&judge.target.kernel, &case.file.module);
    let text = match refusal {
        Refusal::StructSize => return sizes(judge, case),
        Refusal::Layout(VersionFault::Differs) => "Its `struct module` is not this kernel's (module_layout differs).",
        Refusal::Layout(VersionFault::NoTable) => {
            "It has no symbol versions, and this kernel does not allow forced loads."
        }
        Refusal::Vermagic => {
            let (theirs, ours) = (module.vermagic()?, kernel.vermagic.as_ref().unwrap_or(&judge.target.name));
            return Some(format!(
                "Its vermagic is '{}', and the kernel's is '{}'.",
                theirs.trim_end(),
                ours.trim_end()
            ));
        }
        Refusal::NoVermagic => "It has no vermagic, and this kernel does not allow forced loads.",
        Refusal::Livepatch => "It is a live patch, and this kernel was built without CONFIG_LIVEPATCH.",
        Refusal::ExportsUnflagged => "Its exports are in the form that kernels used before 7.1.",
        Refusal::ExportsUnversioned => "Its exports have no versions, and this kernel does not allow forced loads.",
        _ => return None,
    };
    Some(text.to_owned())
}

fn sizes(judge: &Judge<'_>, case: &Case) -> Option<String> {
    let (theirs, ours) = (case.file.module.struct_size, judge.target.kernel.struct_size?);
    Some(format!("Its `struct module` is {theirs} bytes, and the kernel's is {ours}."))
}

/// Before 6.4 the kernel does not compare the size of `struct module`, and writes past the end of a smaller one.
pub fn unchecked_size(judge: &Judge<'_>, case: &Case) -> Option<Finding> {
    if !case.outcome.tolerated.contains(&Tolerated::StructSize) {
        return None;
    }
    let is_smaller = judge.target.kernel.struct_size.is_some_and(|size| case.file.module.struct_size < size);
    let severity = if is_smaller { Severity::Error } else { Severity::Warning };
    let finding =
        Finding::new(severity, Code::WrongKernel, "built for another configuration, which this kernel does not notice")
            .details(sizes(judge, case));
    Some(Rebuild::of_case(judge, case).mend(finding))
}
