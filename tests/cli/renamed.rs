//! Modules whose files are not named as they are, and that `install` lines load, as Debian's NVIDIA driver is.

use crate::support::*;

const LINES: &str = "install nvidia modprobe -i nvidia-current $CMDLINE_OPTS
install nvidia-drm modprobe nvidia ; modprobe -i nvidia-current-drm $CMDLINE_OPTS
remove nvidia modprobe -r -i nvidia-drm nvidia
alias pci:v000010DEd*sv*sd*bc03sc00i00* nvidia
";

fn driver(kernel: &Kernel) -> [Ko; 2] {
    let core = kernel.module("nvidia").export("nvidia_get_rm_ops", OWN);
    [kernel.module("nvidia_drm").uses(&core), core]
}

fn install(machine: &Machine, kernel: &Kernel) {
    // The indexes go by the files' names.
    let [drm, core] = driver(kernel);
    let named = [("nvidia_current_drm", drm), ("nvidia_current", core)];
    let as_files = named.clone().map(|(name, module)| module.with(|it| it.name = name.into()));
    machine.dkms_install(kernel, "nvidia-current", "535", &as_files.each_ref());
    let dir = format!("{}/updates/dkms", kernel.dir());
    named.iter().for_each(|(name, module)| machine.write(&format!("{dir}/{name}.ko"), module.bytes()));
    let index = format!("{}/modules.dep", kernel.dir());
    let text = std::fs::read_to_string(machine.path(&index)).unwrap();
    machine.write(&index, text.replace("current_drm.ko:", "current_drm.ko: updates/dkms/nvidia_current.ko"));
}

fn with_driver() -> (Machine, Kernel, Kernel) {
    let (machine, kernel, next) = Machine::upgraded();
    machine.dkms_add("nvidia-current", "535", &["nvidia-current", "nvidia-current-drm"], "");
    machine.write("/etc/modprobe.d/nvidia.conf", LINES);
    install(&machine, &kernel);
    (machine, kernel, next)
}

fn in_use(machine: &Machine, kernel: &Kernel) -> Report {
    machine.json(&["scan", "--in-use", "-k", &kernel.release])
}

#[test]
fn a_renamed_module_is_in_use_if_it_is_loaded_or_listed_or_has_hardware() {
    let load = |machine: &Machine, kernel: &Kernel| driver(kernel).iter().for_each(|it| machine.load(it, &[]));
    type Start<'a> = &'a dyn Fn(&Machine, &Kernel);
    let uses: [(&str, usize, Start<'_>); 4] = [
        ("loaded", 2, &load),
        ("loaded", 2, &|machine, kernel| {
            machine.remove("/etc/modprobe.d/nvidia.conf");
            load(machine, kernel);
        }),
        ("boot", 2, &|machine, _| machine.write("/etc/modules-load.d/nvidia.conf", "nvidia-drm\n")),
        ("hardware", 1, &|machine, _| {
            machine.write("/sys/bus/pci/devices/0/modalias", "pci:v000010DEd00002204sv0sd0bc03sc00i00\n")
        }),
    ];
    for (need, count, start) in uses {
        let (machine, kernel, next) = with_driver();
        start(&machine, &kernel);
        assert_eq!(in_use(&machine, &kernel).exits(0).with_verdict("loads"), ["nvidia", "nvidia_drm"][..count]);
        let report = in_use(&machine, &next);
        assert_eq!(report.exits(1).with_verdict("refused"), ["nvidia_current", "nvidia_current_drm"][..count]);
        assert_has(&report.module("nvidia_current").findings[0].commands(), &["dkms install nvidia-current/535"]);
        let needed_by = |name: &str| machine.json(&["preflight"]).module(name).needed_by;
        assert_eq!(needed_by("nvidia_current").as_deref(), Some(need));

        install(&machine, &next);
        in_use(&machine, &next).exits(0);
        assert_eq!(needed_by("nvidia").as_deref(), Some(need));
    }
}

#[test]
fn a_name_stands_for_all_that_its_install_line_loads() {
    let (machine, kernel, _) = with_driver();
    let check = |name: &str| machine.json(&["check", name, "-k", RELEASE]);
    assert_eq!(check("nvidia-drm").exits(0).with_verdict("loads"), ["nvidia", "nvidia_drm"]);
    machine.remove(&format!("{}/updates/dkms/nvidia_current_drm.ko", kernel.dir()));
    machine.run(&["check", "nvidia-drm"]).cannot_run(&["install line", "nvidia_current_drm"]);

    // The line wins over a file of that name.
    machine.remove(&format!("{}/updates/dkms", kernel.dir()));
    machine.install_all(&kernel, &[&kernel.module("nvidia")]);
    check("nvidia").exits(2);
}

#[test]
fn only_what_an_install_line_is_sure_to_load_can_be_missing() {
    for (command, missing) in [
        ("/sbin/modprobe absent; /sbin/modprobe --ignore-install loop", &["absent"][..]),
        ("modprobe -i loop && { modprobe -a drbd absent; }", &["absent"]),
        ("modprobe -i loop || modprobe absent", &[]),
        ("modprobe -q absent; modprobe -i loop", &[]),
        ("if [ -e /x ]; then modprobe absent; fi; modprobe -i loop", &[]),
        ("modprobe -r absent; echo modprobe absent; modprobe -i loop # modprobe absent", &[]),
        ("modprobe other\ninstall other modprobe loop", &[]),
    ] {
        let (machine, kernel, _) = Machine::upgraded();
        machine.write("/etc/modules", "loop\n");
        machine.write("/etc/modprobe.d/a.conf", format!("install loop {command}\n"));
        assert_eq!(in_use(&machine, &kernel).with_verdict("refused"), missing, "{command}");
    }
}
