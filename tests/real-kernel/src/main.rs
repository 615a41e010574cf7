//! Compares the modcheck binary with real kernels. Started by `tests/real-kernel/run`.

mod case;
mod cases;
mod check;
mod compare;
mod elsewhere;
mod gate;
mod guest;
mod kernel;
mod modcheck;
mod patch;
mod record;
mod scan;
mod secure_boot;
mod stale_copy;
mod sweep;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;

use check::Check;
use kernel::{Bench, Kernel};

const SERIES: [&str; 2] = ["6.1", "6.12"];

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("real-kernel: {error:#}");
        ExitCode::from(2)
    })
}

fn run() -> Result<ExitCode> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let [modcheck, cache, words @ ..] = &words[..] else {
        bail!("start the suite with tests/real-kernel/run");
    };
    let (mode, filter) = match *words {
        [] => ("all", ""),
        [mode @ ("compare" | "record" | "sweep")] => (mode, ""),
        [mode @ ("compare" | "sweep"), filter] => (mode, filter),
        [filter] => ("all", filter),
        _ => bail!("usage: run [compare | sweep] [FILTER], or run record"),
    };
    let bench = Bench { modcheck: PathBuf::from(modcheck), cache: PathBuf::from(cache), rebuild: mode != "compare" };
    if mode == "sweep" {
        return tally(sweep::checks(&bench), filter);
    }

    let kernels = Kernel::prepare_all(&bench, &SERIES)?;
    if mode == "record" {
        kernels.par_iter().try_for_each(record::write)?;
        return Ok(ExitCode::SUCCESS);
    }
    let checks: Vec<_> = kernels.par_iter().map(checks).collect::<Result<_>>()?;
    tally(checks.into_iter().flatten().collect(), filter)
}

/// Every scenario on one kernel. Each prepares and boots what it needs, and returns comparisons.
fn checks<'a>(kernel: &'a Kernel) -> Result<Vec<Check<'a>>> {
    let mut checks = Vec::new();
    for trial in case::try_all(kernel, cases::all(kernel)?)? {
        checks.extend(compare::checks(kernel, trial));
    }
    checks.extend(elsewhere::checks(kernel)?);
    checks.extend(gate::checks(kernel)?);
    checks.extend(scan::checks(kernel)?);
    checks.extend(secure_boot::checks(kernel)?);
    checks.extend(stale_copy::checks(kernel)?);
    Ok(checks)
}

fn tally(mut checks: Vec<Check>, filter: &str) -> Result<ExitCode> {
    checks.retain(|check| check.name.contains(filter));
    ensure!(!checks.is_empty(), "no check's name contains {filter:?}");
    let passed = checks.par_iter().filter(|check| check.run()).count();
    let failed = checks.len() - passed;
    println!("{passed} passed, {failed} failed");
    Ok(ExitCode::from(u8::from(failed > 0)))
}
