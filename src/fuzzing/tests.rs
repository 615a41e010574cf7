//! Runs each target on its samples, and on the same damaged copies of them every time.
//!
//! With `MODCHECK_FUZZ_SEEDS` set to a directory, the samples are also written there for `fuzz/run`.

use std::fs;
use std::path::{Path, PathBuf};

use super::SEPARATOR;
use crate::formats::archive::testing::{FILE, LINK, cpio};
use crate::formats::compression::tests::{CODECS, encode};
use crate::formats::{btf, dwarf, image, package, signature};

const COPIES: usize = 1500;

/// The paths and contents of the project's files that are below a directory and end in a suffix.
pub fn named_files(dir: &str, suffix: &str) -> Vec<(PathBuf, Vec<u8>)> {
    let entries = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(dir)).sort_by_file_name();
    let paths = entries.into_iter().map(|entry| entry.unwrap().into_path());
    let paths = paths.filter(|path| path.is_file() && path.to_str().unwrap().ends_with(suffix));
    let files: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    assert!(!files.is_empty(), "no {suffix} in {dir}");
    files
}

fn files(dir: &str, suffix: &str) -> Vec<Vec<u8>> {
    named_files(dir, suffix).into_iter().map(|(_, bytes)| bytes).collect()
}

fn joined(pairs: Vec<[Vec<u8>; 2]>) -> Vec<Vec<u8>> {
    pairs.iter().map(|pair| pair.join(SEPARATOR)).collect()
}

/// Makes the kinds of damage that get past a parser's first checks: extreme numbers, cuts and repeats.
fn damage(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let at = random.usize(..=bytes.len());
    let end = bytes.len().min(at + random.usize(1..=8));
    match random.u8(..10) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(at..end)),
        2 => drop(bytes.splice(at..at, bytes[at..end].repeat(3))),
        3 | 4 => bytes[at..end].fill(random.choice([0, 0x7f, 0x80, 0xff]).unwrap()),
        5 => bytes[at..end].fill(*random.choice(b" \t\r\n\\\"#(").unwrap()),
        _ => bytes[at..end].iter_mut().take(1).for_each(|byte| *byte ^= 1 << random.u8(..8)),
    }
}

fn survives(name: &str, target: fn(&[u8]), samples: &[Vec<u8>]) {
    if let Some(seeds) = std::env::var_os("MODCHECK_FUZZ_SEEDS") {
        let dir = Path::new(&seeds).join(name);
        fs::create_dir_all(&dir).unwrap();
        (0..).zip(samples).for_each(|(number, sample)| fs::write(dir.join(format!("seed-{number}")), sample).unwrap());
    }
    samples.iter().for_each(|sample| target(sample));
    for (seed, sample) in (0..).zip(samples.iter().cycle().take(COPIES)) {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), sample.clone());
        (0..random.u8(1..=4)).for_each(|_| damage(&mut bytes, &mut random));
        assert!(std::panic::catch_unwind(|| target(&bytes)).is_ok(), "{name} fails on copy {seed}");
    }
}

macro_rules! targets {
    ($($name:ident: $samples:expr;)*) => {
        $(#[test]
        fn $name() {
            survives(stringify!($name), super::$name, &$samples);
        })*
    };
}

targets! {
    ko: files("tests/fixtures/built", ".ko");
    symvers: [files("examples", "Module.symvers"), vec![OLD_TABLE.into()]].concat();
    settings: [files("examples", "config-6.1.0-47-amd64"), SETTINGS.map(Vec::from).into()].concat();
    headers: [files("tests/fixtures/src", ".h"), vec![KBUILD_CMD.into()]].concat();
    compression: CODECS.map(|codec| encode(codec, SETTINGS.concat().as_bytes()).repeat(2));
    image: [files("tests/fixtures/built/images", ""), image::tests::samples()].concat();
    btf: [files("tests/fixtures/built/evidence/btf", ".ko"), joined(btf::tests::samples())].concat();
    dwarf: [files("tests/fixtures/built/evidence/dwarf", ".ko"), dwarf::tests::samples()].concat();
    signature: joined(signature::tests::samples());
    package: package::tests::samples();
    initramfs: initramfs_samples();
    snapshot: snapshot_samples();
    records: files("modules-db", ".toml");
    log: log_samples();
}

const OLD_TABLE: &str = "0x1234abcd\tone\tvmlinux\tEXPORT_SYMBOL\n0x00000002\ttwo\tNS\tfs/b\tEXPORT_SYMBOL_GPL\n";
const SETTINGS: [&str; 4] = [
    "search updates external built-in\noverride ib_core 6\\.1.* \\\n extra\nexternal * /opt\nexclude old\n",
    "# none\nblacklist a-b\ninstall c /bin/false\nsoftdep c pre: d\nalias pci:v* e\n",
    "kernel/a.ko: kernel/b.ko.xz\nalias symbol:f a\n",
    "ro module_blacklist=a,b \"modprobe.blacklist=c\" module.sig_enforce lockdown=integrity -- init\n",
];
const KBUILD_CMD: &str = "cmd_m.o := gcc m.c\n\ndeps_m.o := \\\n  a.h \\\n    $(wildcard include/config/SMP) \\\n\n";

fn initramfs_samples() -> Vec<Vec<u8>> {
    let archive =
        cpio(&[("a.ko", FILE, 1, ""), ("x/../b", FILE, 1, "b"), ("c.ko", FILE, 0, "c"), ("d.ko", LINK, 0, "b")]);
    let after = |packed: Vec<u8>| [&archive[..], &[0; 8], &packed, b"a=1\0\x04\0\0\0sum.#BOOTCONFIG\n"].concat();
    CODECS.map(|codec| encode(codec, &archive)).into_iter().chain([archive.clone()]).map(after).collect()
}

fn snapshot_samples() -> Vec<Vec<u8>> {
    let body = |file: &Vec<u8>| zstd::decode_all(file.splitn(2, |byte| *byte == b'\n').last().unwrap()).unwrap();
    files("tests/fixtures/snapshots", ".snapshot").into_iter().flat_map(|file| [body(&file), file]).collect()
}

/// The reader's own source quotes every message that it knows, and it finds them amid any other text.
fn log_samples() -> Vec<Vec<u8>> {
    let sources = [files("src/log/forms", ".rs"), files("src/failures", ".rs"), files("src/log", "tests.rs")].concat();
    sources.concat().chunks(600).map(Vec::from).collect()
}
