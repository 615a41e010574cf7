//! What the build of any module for a kernel needs, and a machine lacks.

use super::cause::{HeadersFault, Package};
use crate::diagnose::cause::{Effect, Problem};
use crate::model::probe::Probe;
use crate::system::kernel::target::Target;
use crate::system::machine::Machine;
use crate::system::machine::toolchain::{self, Role, Tool};

/// Headers that are absent, incomplete or of another build.
pub fn headers(target: &Target) -> Option<Problem> {
    let release = target.release()?;
    let problem = |effect, fault| Some(Problem::new(effect, Package::Headers(fault)));
    let Some(build) = target.values.get("kernel_build") else {
        return match target.source.is_some() && target.machine.saved.is_none() {
            true => problem(Effect::Undecided, HeadersFault::NotGiven),
            false => problem(Effect::Refuses, HeadersFault::Absent),
        };
    };
    // Of a snapshot or a package, only some files are at hand.
    if let Some(file) = target.source.is_none().then(|| toolchain::missing_header_file(target)).flatten() {
        return problem(Effect::Refuses, HeadersFault::Lacks(file));
    }
    if let Some(other) = toolchain::release_of_headers(target).filter(|other| other != release) {
        // With symbol versions, the loader ignores the release in vermagic.
        let effect = if target.kernel.modversions == Some(false) { Effect::Refuses } else { Effect::Warns };
        return problem(effect, HeadersFault::OtherRelease(other));
    }
    let stale = target.stale_tables.iter().find(|path| **path == format!("{build}/Module.symvers"))?;
    problem(Effect::Warns, HeadersFault::OtherBuild(stale.clone()))
}

/// The programs that the kernel's build calls and `builder` lacks, and a gcc of another major version than the kernel's.
pub fn toolchain(target: &Target, builder: &Machine) -> Vec<Problem> {
    let root = &builder.root;
    let of_tool = |tool: Tool| match toolchain::find(root, &tool.program) {
        Probe::Absent => {
            Some(Problem::new(if tool.is_certain { Effect::Refuses } else { Effect::Warns }, Package::NoTool(tool)))
        }
        Probe::Found(file) if tool.role == Role::Compiler => {
            let installed = toolchain::gcc_major(root, &file)?;
            let of_kernel = toolchain::major_in(&toolchain::kernel_compiler(target)?)?;
            // The kernel's configuration passes the options that its own compiler knew.
            let effect = if installed < of_kernel { Effect::Warns } else { Effect::Notes };
            (installed != of_kernel).then(|| Problem::new(effect, Package::OtherCompiler { installed, of_kernel }))
        }
        Probe::Found(_) | Probe::Unknown(_) => None,
    };
    let tools = toolchain::holds_programs(root).then(|| toolchain::tools(target));
    tools.into_iter().flatten().filter_map(of_tool).collect()
}
