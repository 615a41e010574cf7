//! What a check lacks and how to supply it, and what it has assumed.

use super::mismatch;
use super::text::{About, Text, say};
use crate::diagnose::cause::{Assumption, Below, Unknown};
use crate::model::kmod::Install;
use crate::model::prose::{count, list};
use crate::system::kernel::exports::{Coverage, MissingExports};

pub fn unknown(cause: &Unknown, about: About<'_>) -> Text {
    const NAME_IT: &str = "name the kernel with --kernel RELEASE";
    let unverified = |doubt: String| {
        say(format!("the kernel requires signed modules, and {doubt}"))
            .advise("try the load on a spare machine, or sign the module with RSA and SHA-256")
    };
    match cause {
        Unknown::Exports(reason, imports) => say("not all of the kernel's exports are known")
            .details([missing_exports(reason), format!("{} could not be checked.", count(*imports, "import"))])
            .when(about.diagnosis.target.is_some_and(|target| target.exports.coverage() != Coverage::Whole), |text| {
                text.advise("give the kernel's whole Module.symvers with --symvers FILE")
            }),
        Unknown::Release => {
            say("the kernel compares releases here, and a Module.symvers does not say which it is").advise(NAME_IT)
        }
        Unknown::Family => say("some imports have no version, which only some distributions refuse").advise(NAME_IT),
        Unknown::Option(option) => say(format!("it depends on {option}, and the kernel's configuration was not found"))
            .advise("check on the machine itself, or give its files with --root DIR"),
        Unknown::Enforcement => say("the kernel may require signed modules, and what says so could not be read"),
        Unknown::Keys(signer) => say("the kernel requires signed modules, and not all of its keys could be read")
            .detail(format!("It was signed by \"{signer}\"."))
            .advise("run modcheck as root, or give the trusted certificate with --cert FILE"),
        Unknown::KeyOfChanged => {
            say("it was changed after it was signed, and not all of the kernel's keys could be read")
                .detail("A kernel that has the key refuses it, even if it requires no signature.")
                .advise("sign it again, or run modcheck as root")
        }
        Unknown::Algorithm(Some(algorithm)) => {
            unverified(format!("nothing shows whether it can verify a signature with {algorithm}"))
        }
        Unknown::Algorithm(None) => unverified("modcheck does not know this signature's algorithm".to_owned()),
        Unknown::KernelBtf => say("the kernel requires a module's BTF to fit its own, which could not be read")
            .advise("run modcheck as a user who can read the kernel's image, or under that kernel"),
        Unknown::Headers { below, lacks_kernel_headers } => say(format!(
            "nothing shows whether it was compiled with the headers of {}",
            mismatch::below(below)
        ))
        .detail("If it was built with only the Module.symvers, it will load and then corrupt memory.")
        .when(*lacks_kernel_headers, |text| {
            text.instruct("install the kernel's headers to compare with, and check again")
        })
        .advise("check the module in its build directory, before it is stripped and while its .cmd files are beside it")
        .when(matches!(below, Below::Installed(_)), |text| {
            text.advise("have its maker build it with `modcheck build` or `modcheck flags`, which leave proof in it")
        }),
        Unknown::ModprobeConfig => say("not all of modprobe's configuration could be read"),
        Unknown::NoModversions => say("this kernel has no symbol versions (CONFIG_MODVERSIONS is off)").detail(
            "Each import exists, but neither the kernel nor modcheck can compare its type with the exporter's.",
        ),
    }
}

pub fn missing_exports(reason: &MissingExports) -> String {
    match reason {
        MissingExports::NoSymvers(error) => format!("There is no usable Module.symvers, and {error}."),
        MissingExports::PartialList(path) => format!("{path} lists only some of the kernel's exports."),
        MissingExports::UnreadModule(error) => format!("Not all of the installed modules could be read: {error}."),
        MissingExports::NoModules => "The in-tree modules are not here.".to_owned(),
    }
}

pub fn assumption(cause: &Assumption) -> Text {
    match cause {
        Assumption::BuiltIn => say("it is built into the kernel"),
        Assumption::Beside(names) => {
            say(format!("the {} beside it is assumed to load with it, in place of any installed one", list(names)))
        }
        Assumption::Tie { name, paths: [selected, other] } => {
            say(format!("depmod may select either of two copies of {name}"))
                .detail(format!("{selected} is assumed to load, but {other} has the same priority."))
                .instruct("remove the copy that is not wanted, and then run depmod")
        }
        Assumption::Shadowed(path) => say(format!("modprobe loads {path}, not this copy")),
        Assumption::DepmodRuns => {
            say("depmod has not been run since modules were last installed, and is assumed to run first")
        }
        Assumption::IndexedCopy(paths) => say("depmod has not been run since modules were last installed")
            .detail(format!("Until it is, modprobe loads {}, which will do too.", list(paths))),
        Assumption::InstallLoads(Install { file, command, .. }) => {
            say("modprobe runs a command for it, which is assumed to load it")
                .detail(format!("{file} has it run `{command}`."))
        }
        Assumption::InstallHookPasses => say("its PRE_INSTALL script was not run, and is assumed to allow the install"),
        Assumption::OnlyAName(real) => say(format!("it is only a name for {real}, which does the work and will load")),
    }
}
