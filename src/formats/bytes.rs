//! Numbers and strings at offsets that a file gives, and that may be anywhere.

/// The order of the bytes in a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteOrder {
    pub big: bool,
}

impl ByteOrder {
    /// The unsigned number of `width` bytes, at most eight, at an offset.
    #[inline]
    pub fn read(self, bytes: &[u8], at: usize, width: usize) -> Option<u64> {
        let field = bytes.get(at..)?.get(..width)?;
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        Some(if self.big { field.iter().fold(0, append) } else { field.iter().rev().fold(0, append) })
    }

    #[inline]
    pub fn u32(self, bytes: &[u8], at: usize) -> Option<u32> {
        let field = *bytes.get(at..)?.first_chunk()?;
        Some(if self.big { u32::from_be_bytes(field) } else { u32::from_le_bytes(field) })
    }
}

/// The bytes from an offset up to the next NUL, if there is one within `longest` bytes.
pub fn c_string(bytes: &[u8], at: usize, longest: usize) -> Option<&[u8]> {
    let tail = bytes.get(at..)?;
    Some(&tail[..memchr::memchr(0, &tail[..tail.len().min(longest + 1)])?])
}

/// A name in a table that the kernel reads unchecked: empty if it is out of bounds, and cut if it never ends.
pub fn name_at(table: &[u8], at: usize) -> &[u8] {
    /// Twice the kernel's longest symbol name.
    const LONGEST: usize = 1024;
    let tail = table.get(at..).unwrap_or_default();
    c_string(tail, 0, LONGEST).unwrap_or(&tail[..tail.len().min(LONGEST)])
}
