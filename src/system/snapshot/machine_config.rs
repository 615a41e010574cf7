//! What a snapshot keeps beside the modules. A file that an administrator writes is cut down to the words that count.

use super::writer::SnapshotWriter;
use crate::formats::dkms_conf;
use crate::knowledge::provider::Provider;
use crate::system::dkms;
use crate::system::dkms::{akmods, rules};
use crate::system::kernel::devel::Tree;
use crate::system::kernel::target::Target;
use crate::system::machine::{live, settings};
use crate::system::source::{MAKEFILES, makefiles_in_root};

pub fn keep(target: &Target, writer: &mut SnapshotWriter<'_>) {
    kernel(target, writer);
    boot_policy(target, writer);
    kmod(target, writer);
    dkms(target, writer);
    target.database.providers().for_each(|record| provider(target, record, writer));
    for project in target.database.projects() {
        let settings =
            project.recipes.iter().flat_map(|recipe| &recipe.dkms_setting).flat_map(|setting| &setting.files);
        let links = project.recipes.iter().flat_map(|recipe| &recipe.fixed_tree);
        let own_build = project.self_build.iter().map(|build| &build.file);
        settings.chain(links).chain(own_build).for_each(|path| writer.presence(path));
    }
    for path in settings::record_files(target.root()) {
        // Writing the values out again drops the comments.
        writer.reduced(&path, |text| text.parse::<toml::Table>().unwrap_or_default().to_string());
    }
}

fn kernel(target: &Target, writer: &mut SnapshotWriter<'_>) {
    let inventory = &target.inventory;
    writer.invent("/etc/os-release", format!("ID_LIKE=\"{}\"\n", target.machine.os_ids.join(" ")));
    if let Some(config) = &target.config {
        writer.invent(&format!("/boot/config-{}", target.name), config.switches());
    }
    writer.presence(&inventory.dir);
    for index in [
        "modules.order",
        "modules.builtin",
        "modules.builtin.modinfo",
        "modules.dep",
        "modules.alias",
        "modules.softdep",
    ] {
        writer.whole(&inventory.path_of(index));
    }
    target
        .exports
        .table()
        .map(|table| &table.path)
        .into_iter()
        .chain(&target.stale_tables)
        .for_each(|path| writer.whole(path));
    if let Some(build) = target.values.get("kernel_build") {
        writer.presence(build);
        writer.reduced(&format!("{build}/Makefile"), |text| {
            text.lines().take(8).filter(|line| line.starts_with("include /")).flat_map(|line| [line, "\n"]).collect()
        });
    }
    for tree in target.trees.of_kernel() {
        writer.presence(&tree.path);
        for dir in target.database.providers().flat_map(|record| &record.devel.replaced_headers) {
            writer.headers(&format!("{}/{dir}", tree.path));
        }
    }
}

fn boot_policy(target: &Target, writer: &mut SnapshotWriter<'_>) {
    let live = &target.machine.live;
    writer.invent("/proc/cmdline", live.command_line.to_string());
    if target.is_running() {
        writer.invent("/proc/sys/kernel/osrelease", target.name.clone());
    }
    live::POLICY_FILES.iter().for_each(|path| writer.whole(path));
}

fn kmod(target: &Target, writer: &mut SnapshotWriter<'_>) {
    for (path, _) in target.root().drop_ins("depmod.d", &mut Vec::new()) {
        writer.lines(&path, |line| !line.starts_with('#'));
    }
    // A module's options can hold a password, and so can a command.
    let config = target.machine.modprobe();
    let mut lines: Vec<(&str, String)> = Vec::new();
    for (name, path) in config.blacklisted.iter().filter(|(_, path)| path.starts_with('/')) {
        lines.push((path, format!("blacklist {name}\n")));
    }
    lines.sort();
    for line in &config.installs {
        let command = match line.disables() {
            _ if !line.command.contains(' ') => &line.command,
            true => "false",
            false => "(left out of the snapshot)",
        };
        lines.push((&line.file, format!("install {} {command}\n", line.pattern)));
    }
    let softdeps = config.softdeps.iter();
    lines.extend(
        softdeps.map(|line| (&*line.file, format!("softdep {} pre: {}\n", line.pattern, line.names.join(" ")))),
    );
    lines.extend(config.forbids_unsupported.as_deref().map(|file| (file, "allow_unsupported_modules 0\n".to_owned())));
    // The first line that matches counts, so each file keeps its order.
    lines.sort_by_key(|(file, _)| *file);
    for file in lines.chunk_by(|a, b| a.0 == b.0) {
        writer.reduced(file[0].0, |_| file.iter().map(|(_, line)| line.as_str()).collect());
    }
    let aliases = config.aliases.iter().map(|(pattern, name)| format!("alias {pattern} {name}\n"));
    writer.invent("/run/modprobe.d/snapshot-aliases.conf", aliases.collect());
}

fn dkms(target: &Target, writer: &mut SnapshotWriter<'_>) {
    let root = target.root();
    dkms::framework_files(root)
        .for_each(|path| writer.reduced(&path, |text| dkms_conf::reduced(text, Some("dkms_tree"))));
    writer.reduced(rules::PROGRAM, rules::reduced);
    writer.presence(dkms::NO_AUTOINSTALL);
    akmods::source_links(root).iter().for_each(|link| writer.presence(link));
    for package in &target.machine.dkms().packages {
        writer.presence(&format!("{}/source", package.dir));
        // A fix keeps what these give Kbuild's variables.
        for (below, text) in makefiles_in_root(root, &format!("{}/source", package.dir)) {
            let is_needed = ["KBUILD_EXTRA_SYMBOLS", "NOSTDINC_FLAGS"].iter().any(|name| text.contains(name));
            for file in MAKEFILES.iter().filter(|_| is_needed) {
                writer.lines(&format!("{}/source{below}/{file}", package.dir), |line| !line.starts_with('#'));
            }
        }
        let overrides = package.overrides(&target.name, target.uname(), target.machine.dkms().rules);
        for file in [package.source.conf_file()].into_iter().chain(overrides) {
            writer.reduced(&file, |text| dkms_conf::reduced(text, None));
        }
        // The link that marks a build as installed outlives that build.
        let links = root.names(format!("{}/..", package.dir)).into_iter().filter(|name| name.starts_with("kernel-"));
        links.for_each(|name| writer.presence(&format!("{}/../{name}", package.dir)));
        for build in &package.builds {
            root.glob(&format!("{}/*.ko*", build.dir)).iter().for_each(|module| writer.presence(module));
        }
        if let Some(build) = package.build_for(&target.name) {
            writer.whole(&format!("{}/Module.symvers", build.dir));
        }
    }
}

fn provider(target: &Target, record: &Provider, writer: &mut SnapshotWriter<'_>) {
    let found = target.stack(&record.name).map(|stack| &*stack.devel);
    if let Some(table) = found.and_then(|devel| devel.table.as_ref()) {
        writer.whole(&table.path);
    }
    for Tree { path, .. } in target.trees.of_provider(record).iter().chain(found.and_then(|devel| devel.tree.as_ref()))
    {
        writer.presence(path);
        writer.whole(&format!("{path}/Module.symvers"));
        if let Some(named_in) = &record.devel.kernel_named_in {
            writer.lines(&format!("{path}/{}", named_in.file), |line| line.starts_with(&named_in.key));
        }
        for dir in &record.devel.include {
            writer.presence(&format!("{path}/{dir}"));
            record.devel.gpl_preamble.iter().for_each(|header| writer.presence(&format!("{path}/{dir}/{header}")));
        }
        record.devel.replaced_headers.iter().for_each(|dir| writer.headers(&format!("{path}/{dir}")));
    }
    for dir in target.root().names("/usr/src").iter().filter(|name| record.version_in_dir(name).is_some()) {
        writer.presence(&format!("/usr/src/{dir}"));
    }
}
