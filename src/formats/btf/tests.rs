//! The BTF here is written word by word, as a stand-in for pahole's.

use object::{Architecture, BinaryFormat, Endianness, SectionKind};

use super::table::Kind;
use super::*;

/// Writes BTF, alone or continuing another's identifiers and strings.
#[derive(Default)]
struct Writer {
    last_id: u32,
    first_string: usize,
    words: Vec<u32>,
    strings: Vec<u8>,
}

const INT: u32 = 1;

impl Writer {
    fn base() -> Writer {
        let mut base = Writer { strings: vec![0], ..Writer::default() };
        base.add(Kind::Int, "int", 0, &[4, 32]);
        base
    }

    fn split(&self) -> Writer {
        Writer { last_id: self.last_id, first_string: self.strings.len(), ..Writer::default() }
    }

    fn name(&mut self, name: &str) -> u32 {
        if name.is_empty() {
            return 0;
        }
        self.strings.extend(name.bytes().chain([0]));
        (self.first_string + self.strings.len() - name.len() - 1) as u32
    }

    fn add(&mut self, kind: Kind, name: &str, count: usize, rest: &[u32]) -> u32 {
        let name = self.name(name);
        self.words.extend([name, (kind as u32) << 24 | count as u32].iter().chain(rest));
        self.last_id += 1;
        self.last_id
    }

    /// Members are names, types and offsets in bytes.
    fn structure(&mut self, name: &str, size: u32, members: &[(&str, u32, u32)]) -> u32 {
        let words = members.iter().flat_map(|(name, id, offset)| [self.name(name), *id, offset * 8]);
        let words: Vec<u32> = [size].into_iter().chain(words).collect();
        self.add(Kind::Struct, name, members.len(), &words)
    }

    fn pointer(&mut self, to: u32) -> u32 {
        self.add(Kind::Pointer, "", 0, &[to])
    }

    fn bytes(&self) -> Vec<u8> {
        let types = 4 * self.words.len() as u32;
        let header = [0x0001_eb9f, 24, 0, types, types, self.strings.len() as u32];
        header.iter().chain(&self.words).flat_map(|word| word.to_le_bytes()).chain(self.strings.clone()).collect()
    }
}

fn module(own: &[u8], distilled: Option<&Writer>) -> Vec<u8> {
    let mut object = object::write::Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    for (name, bytes) in [(".BTF", own.to_vec()), (".BTF.base", distilled.map(Writer::bytes).unwrap_or_default())] {
        let section = object.add_section(Vec::new(), name.into(), SectionKind::Other);
        object.append_section_data(section, &bytes, 4);
    }
    object.write().unwrap()
}

const ATTR: u32 = 2;
const DEVICE: u32 = 3;
const TASK: u32 = 5;

fn kernel() -> Writer {
    let mut kernel = Writer::base();
    kernel.structure("ib_attr", 8, &[("speed", INT, 0), ("width", INT, 4)]);
    kernel.structure("ib_device", 12, &[("attr", ATTR, 0), ("index", INT, 8)]);
    let device = kernel.pointer(DEVICE);
    kernel.structure("task", 8, &[("device", device, 0)]);
    kernel.add(Kind::Typedef, "btf_relocate", 0, &[INT]);
    kernel
}

/// A module with a structure that points to one of its base.
fn pointing(base: &Writer, to: u32) -> Writer {
    let mut own = base.split();
    let pointer = own.pointer(to);
    own.structure("private", 8, &[("target", pointer, 0)]);
    own
}

/// Modules, each with its kernel's BTF.
pub fn samples() -> Vec<[Vec<u8>; 2]> {
    let mut every_kind = pointing(&kernel(), DEVICE);
    let inner = every_kind.structure("", 8, &[("lanes", INT, 0), ("width", INT, 4)]);
    every_kind.structure("ib_attr", 12, &[("speed", INT, 0), ("", inner, 4)]);
    let (value, prototype) = (every_kind.name("ONE"), every_kind.add(Kind::Prototype, "", 1, &[INT, 0, INT]));
    let variable = every_kind.add(Kind::Variable, "count", 0, &[INT, 1]);
    every_kind.add(Kind::Array, "", 0, &[0, inner, INT, 2]);
    every_kind.add(Kind::Enum, "state", 1, &[4, value, 1]);
    every_kind.add(Kind::Function, "start", 0, &[prototype]);
    every_kind.add(Kind::DataSection, ".data", 1, &[4, variable, 0, 4]);
    every_kind.add(Kind::TypeTag, "user", 0, &[INT]);
    let mut distilled = Writer::base();
    let device = distilled.structure("ib_device", 12, &[]);
    let modules = [module(&every_kind.bytes(), None), module(&pointing(&distilled, device).bytes(), Some(&distilled))];
    modules.map(|module| [module, kernel().bytes()]).into()
}

fn used(module: &[u8], kernel: Option<&Writer>) -> Result<String, ParseError> {
    let bytes = kernel.map(Writer::bytes);
    let base = bytes.as_deref().map(|bytes| Base::parse(bytes).unwrap());
    Ok(serde_json::to_string(&layouts(module, base.as_ref(), &|name| name.starts_with("ib_"))?)
        .unwrap()
        .replace('"', ""))
}

fn errno(module: &[u8], kernel: &Writer) -> Option<i32> {
    validate(module, &Base::parse(&kernel.bytes()).unwrap()).err().map(|rejection| rejection.errno)
}

#[test]
fn the_kernels_structures_count_when_the_module_refers_to_them() {
    let direct = module(&pointing(&kernel(), DEVICE).bytes(), None);
    let both = "{ib_attr:[{size:8,fields:[[speed,0],[width,32]]}],ib_device:[{size:12,fields:[[attr,0],[index,64]]}]}";
    assert_eq!(used(&direct, Some(&kernel())).unwrap(), both);
    assert!(needs_base(&direct) && used(&direct, None).is_err());
    assert_eq!(errno(&direct, &kernel()), None);
    assert_eq!(used(&module(&pointing(&kernel(), TASK).bytes(), None), Some(&kernel())).unwrap(), "{}");
}

#[test]
fn with_other_headers_a_pointer_into_the_kernel_is_no_use() {
    let mut own = pointing(&kernel(), DEVICE);
    let inner = own.structure("", 8, &[("lanes", INT, 0), ("width", INT, 4)]);
    own.structure("ib_attr", 12, &[("speed", INT, 0), ("", inner, 4)]);
    let only_its_own = "{ib_attr:[{size:12,fields:[[speed,0],[lanes,32],[width,64]]}]}";
    assert_eq!(used(&module(&own.bytes(), None), Some(&kernel())).unwrap(), only_its_own);
}

#[test]
fn another_kernels_btf_gives_an_error_and_not_garbage() {
    let module = module(&pointing(&kernel(), DEVICE).bytes(), None);
    let mut longer_strings = kernel();
    longer_strings.name("x");
    let mut more_types = kernel();
    more_types.add(Kind::Function, "", 0, &[INT]);
    for other in [&longer_strings, &more_types, &Writer::base()] {
        assert!(used(&module, Some(other)).is_err());
    }
    assert_eq!(errno(&module, &Writer::base()), Some(22));
    // The kernel does not notice references that merely lead astray.
    assert_eq!(errno(&module, &more_types), None);
}

#[test]
fn a_distilled_base_gives_sizes_and_must_relocate() {
    let built = |name: &str, size: u32, embeds: bool| {
        let mut distilled = Writer::base();
        let id = distilled.structure(name, size, &[]);
        let mut own = pointing(&distilled, id);
        if embeds {
            own.structure("holder", size, &[("inside", id, 0)]);
        }
        module(&own.bytes(), Some(&distilled))
    };
    assert!(!needs_base(&built("ib_device", 16, false)));
    assert_eq!(used(&built("ib_device", 16, false), None).unwrap(), "{ib_device:[{size:16,fields:[]}]}");
    assert_eq!(errno(&built("ib_device", 16, false), &kernel()), None);
    assert_eq!(errno(&built("ib_device", 12, true), &kernel()), None);
    assert_eq!(errno(&built("ib_device", 16, true), &kernel()), Some(22));
    assert_eq!(errno(&built("ib_absent", 16, false), &kernel()), Some(22));
}

#[test]
fn malformed_btf_has_the_kernels_error() {
    let with = |add: &dyn Fn(&mut Writer) -> u32| {
        let mut own = kernel().split();
        add(&mut own);
        errno(&module(&own.bytes(), None), &kernel())
    };
    assert_eq!(with(&|own| own.structure("fine", 8, &[("a", INT, 0), ("b", INT, 4)])), None);
    assert_eq!(with(&|own| own.structure("backwards", 8, &[("a", INT, 4), ("b", INT, 0)])), Some(22));
    assert_eq!(with(&|own| own.structure("two words", 4, &[])), Some(22));
    assert_eq!(with(&|own| own.add(Kind::Const, "", 0, &[own.last_id + 1])), Some(40));
    assert_eq!(with(&|own| own.add(Kind::Int, "odd", 0, &[4, 3 << 24 | 32])), Some(524));
    assert_eq!(errno(&module(b"", None), &kernel()), None);
}

#[test]
fn a_structure_inside_itself_is_an_error() {
    let mut own = kernel().split();
    let itself = own.last_id + 1;
    own.structure("ib_loop", 4, &[("", itself, 0), ("", itself, 0)]);
    assert!(used(&module(&own.bytes(), None), Some(&kernel())).is_err());
}

#[test]
fn a_long_name_that_nesting_repeats_is_an_error() {
    let mut own = kernel().split();
    let mut inner = own.structure("", 4, &[(&"x".repeat(4000), INT, 0)]);
    for name in ["", "", "", "", "ib_outer"] {
        inner = own.structure(name, 4, &[("", inner, 0); 8]);
    }
    assert!(used(&module(&own.bytes(), None), Some(&kernel())).is_err());
}

#[test]
fn cut_btf_is_refused() {
    let own = pointing(&kernel(), DEVICE).bytes();
    for cut in 1..own.len() {
        assert_eq!(errno(&module(&own[..cut], None), &kernel()), Some(22));
        assert!(used(&module(&own[..cut], None), Some(&kernel())).is_err());
    }
}
