//! What the build of any module for a kernel needs, and a machine lacks.

use crate::build::upgrade::Upgrade;
use crate::diagnose::cause::{Effect, Problem};
use crate::failures::toolchain::{Role, Tool};
use crate::failures::{Headers, Toolchain};
use crate::model::probe::Probe;
use crate::system::kernel::target::Target;
use crate::system::machine::{Machine, toolchain};

/// Headers that are absent, incomplete or of another build.
pub fn headers(target: &Target, upgrade: Option<&Upgrade>) -> Option<Problem> {
    let (release, is_saved) = (target.release()?, target.machine.saved.is_some());
    let problem = |effect: Effect, failure: Headers| Some(Problem::new(effect, failure));
    let Some(build) = target.values.get("kernel_build").filter(|_| !is_saved || upgrade.is_none()) else {
        // A snapshot has them only in part, and what a transaction does not bring will not come.
        let may_come = if is_saved {
            upgrade.is_some()
        } else {
            target.source.is_some() && !upgrade.is_some_and(|it| it.is_whole)
        };
        return if may_come {
            problem(Effect::Undecided, Headers::NotGiven)
        } else {
            problem(Effect::Refuses, Headers::Absent)
        };
    };
    // Of packages, all the files are at hand only for a trial.
    match toolchain::missing_header_file(target) {
        Some(file) if target.source.is_none() => return problem(Effect::Refuses, Headers::Incomplete(Some(file))),
        Some(_) if upgrade.is_some_and(|upgrade| upgrade.builds) => {
            return problem(Effect::Undecided, Headers::NotGiven);
        }
        _ => {}
    }
    if let Some(other) = toolchain::release_of_headers(target).filter(|other| other != release) {
        // With symbol versions, the loader ignores the release in vermagic.
        let effect = if target.kernel.modversions == Some(false) { Effect::Refuses } else { Effect::Warns };
        return problem(effect, Headers::OtherRelease(other));
    }
    let stale = target.stale_tables.iter().find(|path| **path == format!("{build}/Module.symvers"))?;
    problem(Effect::Warns, Headers::OtherBuild(stale.clone()))
}

/// The programs that the kernel's build calls and `builder` lacks, and a gcc that is older than the kernel's.
pub fn toolchain(target: &Target, builder: &Machine, upgrade: Option<&Upgrade>) -> Vec<Problem> {
    let root = &builder.root;
    let of_tool = |tool: Tool| match toolchain::find(root, &tool.program) {
        // A trial does without BTF, if pahole is yet to come.
        Probe::Absent if upgrade.is_some_and(|upgrade| upgrade.brings_program(&tool.program, target)) => {
            (tool.role != Role::Btf).then(|| Problem::new(Effect::Undecided, Toolchain::Comes(tool.program.into())))
        }
        Probe::Absent => {
            Some(Problem::new(if tool.is_certain { Effect::Refuses } else { Effect::Warns }, Toolchain::Absent(tool)))
        }
        Probe::Found(file) if tool.role == Role::Compiler => {
            let installed = toolchain::gcc_major(root, &file)?;
            let of_kernel = toolchain::major_in(&toolchain::kernel_compiler(target)?)?;
            // The kernel's configuration passes the options that its own compiler knew.
            let is_too_old = installed < of_kernel && !upgrade.is_some_and(|upgrade| upgrade.brings("gcc"));
            is_too_old.then(|| Problem::new(Effect::Warns, Toolchain::OlderGcc { installed, of_kernel }))
        }
        Probe::Found(_) | Probe::Unknown(_) => None,
    };
    let tools = toolchain::holds_programs(root).then(|| toolchain::tools(target));
    tools.into_iter().flatten().filter_map(of_tool).collect()
}
