//! Small modules of our own, built for real by `preflight --build`: one that fails in each way, and some that work.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::check::{Check, same};
use crate::kernel::{Kernel, SUITE_DIR};
use crate::modcheck;

struct Failure {
    name: &'static str,
    /// What its C file, its Kbuild and its dkms.conf have beyond the usual.
    files: [&'static str; 3],
    reason: &'static str,
    says: &'static str,
    /// Whether preflight warns of it without a build.
    is_foreseen: bool,
}

const fn api(name: &'static str, code: &'static str, says: &'static str) -> Failure {
    Failure { name, files: [code, "", ""], reason: "kernel-api", says, is_foreseen: true }
}

const fn other(name: &'static str, files: [&'static str; 3], reason: &'static str, says: &'static str) -> Failure {
    Failure { name, files, reason, says, is_foreseen: false }
}

const FAILURES: &[Failure] = &[
    api("removed", "static void __used f(char *to) { strlcpy(to, \"a\", 2); }", "strscpy"),
    api("arguments", "#include <linux/semaphore.h>\nstatic DEFINE_SEMAPHORE(lock);", "DEFINE_SEMAPHORE"),
    api(
        "member",
        "#include <linux/blkdev.h>\nstatic void *__used f(struct block_device *it) { return it->bd_inode; }",
        "bd_inode",
    ),
    api(
        "callback",
        "#include <linux/platform_device.h>\nstatic int gone(struct platform_device *it) { return 0; }
static struct platform_driver __used driver = { .remove = gone };",
        "remove of struct platform_driver",
    ),
    api("header", "#include <asm/unaligned.h>", "linux/unaligned.h"),
    Failure {
        is_foreseen: true,
        ..other(
            "rejects",
            ["#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 2, 0)\n#error This kernel is too new\n#endif", "", ""],
            "unsupported-kernel",
            "does not support",
        )
    },
    other(
        "undefined",
        ["int elsewhere(void);\nstatic int __used f(void) { return elsewhere(); }", "", ""],
        "recipe",
        "Module.symvers",
    ),
    other("no_source", ["", "obj-m += absent.o", ""], "recipe", "absent.o"),
    other("misplaced", ["", "", "BUILT_MODULE_LOCATION[0]=src"], "recipe", "BUILT_MODULE_LOCATION"),
    other(
        "no_compiler",
        ["", "", "MAKE[0]=\"make -C $kernel_source_dir M=$dkms_tree/$module/$module_version/build CC=gcc-0\""],
        "toolchain",
        "install gcc-0",
    ),
    other("option", ["", "ccflags-y += -fno-such-option", ""], "toolchain", "-fno-such-option"),
    other(
        "no_headers",
        ["", "", "MAKE[0]=\"make -C $kernel_source_dir/../../$kernelver/absent\""],
        "headers",
        "headers",
    ),
    other("typo", ["static int f(void) { return 0 }", "", ""], "unrecognized", "expected"),
];

pub fn checks<'a>(kernel: &'a Kernel) -> Result<Vec<Check<'a>>> {
    let name = |name: &str| format!("{}/builds/{name}", kernel.series);
    let failures = FAILURES.iter().map(|failure| Check::new(name(failure.name), move || fails(kernel, failure)));
    let others = [
        Check::new(name("provider-first"), || provider_first(kernel)),
        Check::new(name("half-fix"), || half_fix(kernel)),
    ];
    Ok(failures.chain(others).collect())
}

fn source(kernel: &Kernel, name: &str, [code, kbuild, settings]: [&str; 3]) -> Result<PathBuf> {
    let dir = kernel.built(&format!("builds/{name}"));
    fs::create_dir_all(&dir)?;
    let head = "#include <linux/module.h>\n#include <linux/version.h>";
    let license = if code.contains("MODULE_LICENSE") { "" } else { "MODULE_LICENSE(\"Dual MIT/GPL\");" };
    fs::write(dir.join(format!("{name}.c")), format!("{head}\n{code}\n{license}\n"))?;
    fs::write(dir.join("Kbuild"), format!("obj-m := {name}.o\n{kbuild}\n"))?;
    let usual = format!(
        "PACKAGE_NAME={name} PACKAGE_VERSION=1 CLEAN=true\nBUILT_MODULE_NAME[0]={name} DEST_MODULE_LOCATION[0]=/updates"
    );
    fs::write(dir.join("dkms.conf"), format!("{usual}\n{settings}\n"))?;
    Ok(dir)
}

fn results(command: &mut Command, status: i32) -> Result<Vec<Value>> {
    let output = command.output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    same(&text, Some(status), output.status.code())?;
    serde_json::from_str::<Value>(&text)?["results"].as_array().cloned().context("no results")
}

fn preflight(kernel: &Kernel, root: &Path, sources: &[&PathBuf]) -> Command {
    let mut command = modcheck::command(kernel.bench, "preflight", root);
    command.args(sources).env("TMPDIR", kernel.built("builds"));
    command
}

fn fails(kernel: &Kernel, failure: &Failure) -> Result<String> {
    let (dir, root) = (source(kernel, failure.name, failure.files)?, &kernel.stock.path);
    let names_it = |result: &Value| {
        let finding = &result["findings"][0];
        same(&finding.to_string(), Some(failure.reason), finding["reason"].as_str())?;
        ensure!(finding.to_string().contains(failure.says), "{:?} is not in {finding}", failure.says);
        Ok(())
    };
    let built = results(preflight(kernel, root, &[&dir]).arg("--build"), 1)?;
    names_it(&built[0])?;
    let log = built[0]["build_log"].as_str().context("no log was kept")?;
    // A root with no kernel stands for another machine.
    names_it(&results(modcheck::command(kernel.bench, "explain", &dir).arg(log), 1)?[0])?;
    fs::remove_file(log)?;
    let forecast = &results(&mut preflight(kernel, root, &[&dir]), 3)?[0]["findings"][0];
    same(&forecast.to_string(), failure.is_foreseen.then_some(failure.reason), forecast["reason"].as_str())?;
    Ok(failure.reason.to_owned())
}

fn provider_first(kernel: &Kernel) -> Result<String> {
    // An old dkms keeps no table, so a provider leaves its own in /usr/src.
    let make = "MAKE[0]=\"make -C $kernel_source_dir M=$dkms_tree/provider/1/build && cp Module.symvers $source_tree/provided\"";
    let provider = source(kernel, "provider", ["int provided;\nEXPORT_SYMBOL(provided);", "", make])?;
    let table = "KBUILD_EXTRA_SYMBOLS := $(wildcard /usr/src/provided)";
    let code = "extern int provided;\nstatic int *const __used it = &provided;";
    let consumer = source(kernel, "consumer", [code, table, "BUILD_DEPENDS[0]=provider"])?;
    let built = results(preflight(kernel, &kernel.stock.path, &[&consumer, &provider]).arg("--build"), 0)?;
    same("results", 2, built.len())?;
    Ok("both load".to_owned())
}

fn half_fix(kernel: &Kernel) -> Result<String> {
    let own = format!("{SUITE_DIR}/modules/rdma-consumer");
    let code = fs::read_to_string(format!("{own}/rdma_consumer.c"))?;
    let (tree, table) = ("/usr/src/ofa_kernel/default", "KBUILD_EXTRA_SYMBOLS");
    let half = format!("{table} := {tree}/Module.symvers");
    let whole = format!("{half}\nNOSTDINC_FLAGS += -I{tree}/include -I{tree}/include/uapi");
    for (name, kbuild, status, verdict) in
        [("plain", "", 1, "refused"), ("half", &half, 1, "defective"), ("whole", &whole, 0, "loads")]
    {
        let dir = source(kernel, name, [&code, kbuild, ""])?;
        fs::copy(format!("{own}/layout.h"), dir.join("layout.h"))?;
        let built = results(preflight(kernel, &kernel.vendor.path, &[&dir]).arg("--build"), status)?;
        same(&built[0].to_string(), Some(verdict), built[0]["verdict"].as_str())?;
    }
    Ok("refused, defective and loads".to_owned())
}
