//! The images here are stand-ins: the tables and strings of a kernel, without its code.

use super::*;
use crate::formats::compression::tests::{CODECS, encode};
use crate::model::export::{Crc, Export};

const VERMAGIC: &str = "6.1.0-test SMP mod_unload modversions ";
const ADDRESS: u64 = 0xc020_8000;
const TABLES_AT: usize = 0x1000;

#[derive(Clone, Copy, Debug)]
struct Kernel {
    form: Form,
    crcs: bool,
    flags: bool,
}

fn kernels() -> impl Iterator<Item = Kernel> {
    let forms = [false, true].into_iter().flat_map(|big| Form::all(ByteOrder { big }));
    let options = [(true, false), (false, false), (true, true), (false, true)];
    forms.flat_map(move |form| options.map(|(crcs, flags)| Kernel { form, crcs, flags }))
}

impl Kernel {
    fn exports(self) -> Vec<Export> {
        let names = (0..60).map(|number| format!("{}_symbol_{number}", ["a", "z"][number % 2]));
        let export = |(index, name): (usize, String)| Export {
            name: name.into(),
            crc: self.crcs.then(|| Crc::from(0x9e37_79b9u32.wrapping_mul(index as u32 + 1))),
            gpl_only: index % 3 == 1,
            namespace: (self.form.fields == 3 && index % 7 == 1).then(|| "TESTING".into()),
        };
        let mut exports: Vec<_> = names.chain(["init_task".into()]).enumerate().map(export).collect();
        exports.sort_by_key(|export| (export.gpl_only && !self.flags, export.name.clone()));
        exports
    }

    fn number(self, value: u64, width: usize) -> Vec<u8> {
        if self.form.order.big {
            value.to_be_bytes()[8 - width..].to_vec()
        } else {
            value.to_le_bytes()[..width].to_vec()
        }
    }

    /// The sections, in the linker's order.
    fn sections(self) -> Vec<(&'static str, Vec<u8>)> {
        let (exports, form) = (self.exports(), self.form);
        let strings_at = TABLES_AT + exports.len() * (form.size() + 4 * self.crcs as usize + self.flags as usize);
        let [mut records, mut crcs] = [[vec![], vec![]], [vec![], vec![]]];
        let (mut flags, mut strings) = (vec![], vec![]);
        for (index, export) in exports.iter().enumerate() {
            let table = usize::from(export.gpl_only && !self.flags);
            records[table].extend(self.number(0xffff_0000, form.width));
            for (field, text) in [(1, &*export.name), (2, export.namespace.as_deref().unwrap_or(""))] {
                if field < form.fields {
                    let (here, there) =
                        (TABLES_AT + index * form.size() + field * form.width, strings_at + strings.len());
                    let value = if form.relative { (there - here) as u64 } else { ADDRESS + there as u64 };
                    records[table].extend(self.number(value, form.width));
                    strings.extend(text.bytes().chain([0]));
                }
            }
            crcs[table].extend(export.crc.iter().flat_map(|crc| self.number(crc.0, 4)));
            flags.extend(self.flags.then_some(u8::from(export.gpl_only)));
        }
        let banner = format!("\0Linux version %s (%s)\0Linux version 6.1.0-test (a@b) #1\n\0{VERMAGIC}\0IKCFG_ST");
        let rodata = [banner.as_bytes(), &encode(Codec::Gzip, b"CONFIG_SMP=y\n"), b"IKCFG_ED"].concat();
        let names = ["__ksymtab", "__ksymtab_gpl", "__kcrctab", "__kcrctab_gpl", "__kflagstab", "__ksymtab_strings"];
        let contents = records.into_iter().chain(crcs).chain([flags, strings]);
        names.into_iter().zip(contents).chain([(".rodata", rodata), (".BTF", self.btf())]).collect()
    }

    fn btf(self) -> Vec<u8> {
        let lengths = [24, 0, 0, 0, 13].map(|value| self.number(value, 4)).concat();
        [&self.number(0xeb9f, 2)[..], &[1, 0], &lengths, b"\0task_struct\0"].concat()
    }

    fn flat(self) -> Vec<u8> {
        let mut image = vec![0; TABLES_AT];
        image[0x38..0x3c].copy_from_slice(b"ARMd");
        image.extend(self.sections().into_iter().flat_map(|(_, bytes)| bytes));
        image
    }

    fn elf(self) -> Vec<u8> {
        let (mut file, mut names) = (self.flat(), b"\0.shstrtab\0".to_vec());
        let fields = |values: &[(usize, usize)]| -> Vec<u8> {
            values.iter().flat_map(|(value, width)| self.number(*value as u64, *width)).collect()
        };
        let header = |name, kind, at: usize, size| {
            fields(&[
                (name, 4),
                (kind, 4),
                (0, 8),
                (ADDRESS as usize + at, 8),
                (at, 8),
                (size, 8),
                (0, 8),
                (1, 8),
                (0, 8),
            ])
        };
        let (mut headers, mut at) = (vec![0; 64], TABLES_AT);
        for (name, bytes) in self.sections() {
            headers.extend(header(names.len(), 1, at, bytes.len()));
            names.extend(name.bytes().chain([0]));
            at += bytes.len();
        }
        headers.extend(header(1, 3, file.len(), names.len()));
        file.extend(names);
        let count = headers.len() / 64;
        let start = fields(&[(2, 2), (62, 2), (1, 4), (0, 8), (0, 8), (file.len(), 8), (0, 4), (64, 2), (0, 4)]);
        let identity = [2, 1 + self.form.order.big as u8, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        file.splice(
            ..64,
            [&b"\x7fELF"[..], &identity, &start, &fields(&[(64, 2), (count, 2), (count - 1, 2)])].concat(),
        );
        [file, headers].concat()
    }
}

#[test]
fn every_form_of_table_is_read_with_and_without_sections() {
    for kernel in kernels() {
        for image in [kernel.flat(), kernel.elf()] {
            let facts = read(&image).unwrap_or_else(|error| panic!("{kernel:?}: {error}"));
            assert_eq!(
                facts.exports.rows().map(|row| row.export()).collect::<Vec<_>>(),
                kernel.exports(),
                "{kernel:?}"
            );
            assert_eq!(facts.vermagic.as_deref(), Some(VERMAGIC));
            assert_eq!(facts.config.as_deref(), Some("CONFIG_SMP=y\n"));
            assert_eq!(btf(&image), Some(&kernel.btf()[..]));
        }
        assert_eq!(btf(&kernel.btf()), Some(&kernel.btf()[..]));
    }
}

#[test]
fn a_table_with_an_unreadable_record_is_not_returned_in_part() {
    for kernel in kernels().filter(|kernel| !kernel.form.order.big && kernel.form.size() == 12) {
        for (mut image, record) in [(kernel.flat(), 3), (kernel.flat(), 59), (kernel.elf(), 3)] {
            image[TABLES_AT + record * 12 + 7] = 0x7f;
            assert!(read(&image).is_err(), "{kernel:?}, record {record}");
        }
    }
}

/// A bzImage, an EFI zboot image, a zImage and a compressed file.
fn containers(codec: Codec, kernel: &[u8]) -> [Vec<u8>; 4] {
    let payload = [encode(codec, kernel), (kernel.len() as u32).to_le_bytes().to_vec()].concat();
    let length = (payload.len() as u32).to_le_bytes();
    let wrapped = |fields: &[(usize, &[u8])]| {
        let mut image = [&[0; 0x410][..], &payload].concat();
        fields.iter().for_each(|(at, bytes)| image[*at..][..bytes.len()].copy_from_slice(bytes));
        image
    };
    let bz_image = wrapped(&[(0x1f1, &[1]), (0x202, b"HdrS"), (0x248, &[0x10]), (0x24c, &length)]);
    let zboot = wrapped(&[(0, b"MZ\0\0zimg\x10\x04"), (12, &length)]);
    let z_image = wrapped(&[(0x24, b"\x18\x28\x6f\x01"), (0x100, b"\xfd7zXZ\0")]);
    [bz_image, zboot, z_image, encode(codec, kernel)]
}

pub fn samples() -> Vec<Vec<u8>> {
    let bare = kernels().step_by(5).flat_map(|kernel| [kernel.flat(), kernel.elf()]);
    bare.chain(containers(Codec::Lz4, &padded(kernels().next().unwrap().flat()))).collect()
}

/// A kernel is told from a decompressor's constants by its length.
fn padded(mut image: Vec<u8>) -> Vec<u8> {
    image.resize(1 << 16, 0);
    image
}

#[test]
fn every_container_unpacks_with_every_codec() {
    let kernel = kernels().next().unwrap();
    assert_eq!(read(&unpack(&kernel.elf()).unwrap()).unwrap().arch, Some(Arch::X86_64));
    assert_eq!(read(&unpack(&kernel.flat()).unwrap()).unwrap().arch, Some(Arch::ARM64));
    let flat = padded(kernel.flat());
    for codec in CODECS {
        for image in containers(codec, &flat) {
            assert!(unpack(&image).unwrap() == flat, "{codec}");
            assert!(unpack(&image[..image.len() - 40]).is_err(), "{codec}");
        }
    }
}

#[test]
fn a_table_beyond_the_limit_is_not_read() {
    let form = Form { order: ByteOrder { big: false }, width: 4, relative: false, fields: 2 };
    let strings = records::Region { bytes: b"name\0", address: 1 };
    let count = |count: usize| {
        let table = records::Region { bytes: &[0, 0, 0, 0, 1, 0, 0, 0].repeat(count), address: 0 };
        linked::read_records(form, table, strings).map(|records| records.len())
    };
    assert_eq!((count(65_536), count(65_537)), (Some(65_536), None));
}

#[test]
fn a_module_is_no_image() {
    let mut module = kernels().next().unwrap().elf();
    let is_image = |bytes: &[u8]| unpack(bytes).is_ok();
    assert!(is_image(&module));
    module[16] = 1;
    assert!(!is_image(&module) && !is_image(&encode(Codec::Xz, &module)) && !is_image(b""));
}
