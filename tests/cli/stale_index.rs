//! modprobe goes by depmod's binary index, however old that is.

use crate::support::*;

/// Runs the tests' depmod, and writes its `modules.dep` as the trie that modprobe reads.
fn depmod(machine: &Machine, kernel: &Kernel) {
    /// Appends the node for these keys, each without the part that leads to it, and returns its offset and flags.
    fn node(out: &mut Vec<u8>, entries: &[(&[u8], &str)]) -> u32 {
        let child = |letter: u8| {
            let below: Vec<_> =
                entries.iter().filter_map(|(key, line)| Some((key.strip_prefix(&[letter])?, *line))).collect();
            if below.is_empty() { 0 } else { node(out, &below) }
        };
        let children: Vec<u8> = (b'0'..=b'z').map(child).flat_map(u32::to_be_bytes).collect();
        let (offset, value) = (out.len() as u32, entries.iter().find(|(key, _)| key.is_empty()));
        out.extend([&b"0z"[..], &children].concat());
        out.extend(value.map_or(Vec::new(), |(_, line)| [&[0, 0, 0, 1, 0, 0, 0, 0], line.as_bytes(), &[0]].concat()));
        offset | 1 << 29 | u32::from(value.is_some()) << 30
    }
    machine.depmod(kernel);
    let text = std::fs::read_to_string(machine.path(&format!("{}/modules.dep", kernel.dir()))).unwrap();
    let entry = |line| (str::split(line, ".ko").next().unwrap().rsplit('/').next().unwrap().as_bytes(), line);
    let mut index = vec![0xB0, 0x07, 0xF4, 0x57, 0, 2, 0, 1, 0, 0, 0, 0];
    let root = node(&mut index, &text.lines().map(entry).collect::<Vec<_>>());
    index[8..12].copy_from_slice(&root.to_be_bytes());
    machine.write(&format!("{}/modules.dep.bin", kernel.dir()), index);
}

fn helper(kernel: &Kernel, origin: &str) -> Ko {
    kernel.module("helper").export("help", origin)
}

/// A machine whose index has `user` and these modules.
fn indexed(kernel: &Kernel, dir: &str, modules: &[&Ko]) -> Machine {
    let machine = Machine::with(kernel);
    machine.boot(kernel, "");
    machine.write("/etc/modules-load.d/user.conf", "user\n");
    machine.install(kernel, "extra", &kernel.module("user").uses(&helper(kernel, OWN)));
    modules.iter().for_each(|module| _ = machine.install(kernel, dir, module));
    depmod(&machine, kernel);
    machine
}

#[track_caller]
fn assert_refused_until_depmod(machine: &Machine, kernel: &Kernel, name: &str, why: &str) {
    for command in [&["check", name][..], &["scan"], &["scan", "--in-use"]] {
        let finding = machine.json(command).exits(1).module(name).refused_for("module-missing");
        assert_has(&finding.text(), &[why]);
        assert_eq!(finding.commands(), format!("depmod -a {RELEASE}\n"));
    }
    depmod(machine, kernel);
    machine.json(&["check", "--strict", name]).exits(0);
}

#[test]
fn a_provider_that_was_installed_or_outranked_since() {
    let kernel = Kernel::debian();
    for (before, why) in [(&[][..], "since helper was installed"), (&[&helper(&kernel, "older")], "another copy")] {
        let machine = indexed(&kernel, "extra", before);
        machine.install(&kernel, "updates", &helper(&kernel, OWN));
        // Whatever installs a new build runs depmod.
        machine.json(&["check", &machine.built(&kernel.module("new").uses(&helper(&kernel, OWN)))]).only().loads();
        assert_refused_until_depmod(&machine, &kernel, "user", why);
    }
}

#[test]
fn a_provider_that_has_gained_a_dependency() {
    let kernel = Kernel::debian();
    let core = kernel.module("core").export("core_help", OWN);
    let machine = indexed(&kernel, "updates", &[&helper(&kernel, OWN), &core]);
    machine.install(&kernel, "updates", &helper(&kernel, OWN).uses(&core));
    assert_refused_until_depmod(&machine, &kernel, "user", "since core came to be needed");
}

#[test]
fn a_replacement_that_was_removed_fails_in_tree_modules_too() {
    let plain = Kernel::debian();
    let kernel = plain.clone().shipping("misc", helper(&plain, OWN));
    let kernel = kernel.shipping("misc", plain.module("own").uses(&helper(&plain, OWN)));
    for name in ["user", "own"] {
        let machine = indexed(&kernel, "updates", &[&helper(&kernel, OWN)]);
        machine.write("/etc/modules-load.d/user.conf", format!("{name}\n"));
        machine.remove(&format!("{}/updates", kernel.dir()));
        assert_refused_until_depmod(&machine, &kernel, name, "helper that is gone");
    }
}

#[test]
fn an_older_copy_that_fits_too_is_only_named() {
    let kernel = Kernel::debian();
    let machine = indexed(&kernel, "extra", &[&helper(&kernel, OWN)]);
    machine.install(&kernel, "updates", &helper(&kernel, OWN));
    assert_has(&machine.json(&["check", "user"]).only().loads().finding("assumed").text(), &["extra/helper.ko"]);
}

#[test]
fn a_module_is_indexed_by_its_files_name() {
    let kernel = Kernel::debian();
    let machine = indexed(&kernel, "extra", &[&helper(&kernel, OWN)]);
    let renamed = kernel.module("inner").export("help", OWN);
    machine.write(&format!("{}/extra/helper.ko", kernel.dir()), renamed.bytes());
    machine.json(&["check", "--strict", "user", "helper"]).exits(0);
}
