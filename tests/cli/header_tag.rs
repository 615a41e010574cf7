//! The evidence that modcheck's settings leave in a module, with the real C compiler.

use std::fs;

use crate::support::*;

const VERBS: &str = "include/rdma/ib_verbs.h";
const SOURCE: &str = "#include <rdma/ib_verbs.h>\n#include <rdma/ib_verbs.h>\nint size = sizeof(struct ib_pd);\n";

fn with_headers() -> (Machine, Kernel) {
    let (machine, kernel) = Machine::with_ofed();
    for (tree, size) in [(kernel.sources(), 1), (OFED_TREE.to_owned(), 2)] {
        let text = format!("#ifndef IB_VERBS_H\n#define IB_VERBS_H\nstruct ib_pd {{ char a[{size}]; }};\n#endif\n");
        machine.write(&format!("{tree}/{VERBS}"), text);
    }
    machine.built(&kernel.rdma_user("user", KERNEL));
    (machine, kernel)
}

/// The compiler's options among make's arguments, with the host's paths.
fn options(machine: &Machine, arguments: &str) -> Vec<String> {
    let words = arguments.split(' ').filter_map(|word| word.strip_prefix("NOSTDINC_FLAGS")?.split_once('='));
    words.map(|(_, option)| option.replace("-I/usr/src/", &format!("-I{}", machine.path("/usr/src/")))).collect()
}

/// The verdict on a module with OFED's CRCs, and the tags that this compilation leaves after `strip`.
fn verdict(machine: &Machine, kernel: &Kernel, options: &[String], source: &str) -> String {
    machine.file("user.c", source);
    let (options, of_kernel) = (options.join(" "), machine.path(&kernel.sources()));
    machine.shell(&format!("cc -Wall -Werror -O2 {options} -I{of_kernel}/include -c user.c && strip user.o"));
    let object = String::from_utf8_lossy(&fs::read(machine.work("user.o")).unwrap()).into_owned();
    let tags = object.split("modcheck_headers=").skip(1).filter_map(|rest| rest.split('\0').next());
    let module = tags.fold(kernel.rdma_user("user", OFED), |module, tag| {
        module.another_tag("modcheck_headers", &tag.replacen(&machine.root(), "", 1))
    });
    machine.check_built(&module).verdict
}

#[test]
fn the_tag_clears_only_a_build_that_really_read_the_providers_header() {
    let (machine, kernel) = with_headers();
    let all = options(&machine, &machine.flags(&["./user.ko"]));
    let of_kernel = machine.path(&kernel.sources());
    let kernel_first = [vec![format!("-I{of_kernel}/include")], all.clone()].concat();
    let read_before = format!("#include \"{of_kernel}/{VERBS}\"\n{SOURCE}");
    for (options, source, expected) in [
        (&all[..], SOURCE, "loads"),
        (&all[1..], SOURCE, "unknown"),
        (&all[..1], SOURCE, "defective"),
        (&kernel_first, SOURCE, "unknown"),
        (&all, &read_before, "unknown"),
        (&all, "int other;\n", "unknown"),
    ] {
        assert_eq!(verdict(&machine, &kernel, options, source), expected, "{options:?} {source}");
    }
    fs::remove_dir_all(machine.work("cache")).unwrap();
    assert_eq!(verdict(&machine, &kernel, &all, SOURCE), "unknown");
}

#[test]
fn the_printed_fix_writes_the_headers_itself() {
    let (machine, kernel) = with_headers();
    let finding = machine.check(&["./user.ko"]).only().refused_for("ofed-mismatch");
    machine.fake_make("");
    machine.shell(&finding.fixes[0].commands.join(" &&\n"));
    let options = options(&machine, &machine.make_arguments().unwrap().join(" "));
    assert_eq!(verdict(&machine, &kernel, &options, SOURCE), "loads");
}

#[test]
fn the_statement_for_dkms_writes_them_too() {
    let (machine, kernel) = with_headers();
    machine.write("/etc/dkms/framework.conf", "");
    let statement = machine.flags(&["--for", "dkms", "./user.ko"]);
    let statement = statement.replace("/etc/dkms", &machine.path("/etc/dkms"));
    machine.file("user.conf", statement.replace("-e /usr/src/", &format!("-e {}", machine.path("/usr/src/"))));
    let make = machine.shell(&format!("kernelver={RELEASE} bash -ec '. ./user.conf; echo ${{MAKE[0]}}'")).stdout;
    assert_eq!(verdict(&machine, &kernel, &options(&machine, make.trim()), SOURCE), "loads");
}

#[test]
fn a_module_that_inlines_a_warning_needs_no_tag() {
    let (machine, kernel) = Machine::with_ofed();
    let module = kernel.rdma_user("user", KERNEL).warns_at(VERBS, &Ofed::KERNEL_WARNINGS);
    assert_eq!(machine.flags(&[&machine.built(&module)]), kbuild_settings(OFED_TREE));
    machine.write(&format!("{OFED_TREE}/{VERBS}"), "/* An older release has no warnings. */\n");
    assert_has(&machine.flags(&["./user.ko"]), &["modcheck-headers"]);
}
