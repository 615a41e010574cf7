//! Legacy LZ4 and lzop: rows of separately compressed blocks, whose end must be found without reading past it.

use std::io::{self, BufRead, Cursor, Read};

pub const LZ4_MAGIC: [u8; 4] = [0x02, 0x21, 0x4c, 0x18];
pub const LZOP_MAGIC: [u8; 9] = *b"\x89LZO\0\r\n\x1a\n";

const LARGEST_BLOCK: usize = 8 << 20;
const LARGEST_ENCODED_BLOCK: usize = LARGEST_BLOCK + LARGEST_BLOCK / 255 + 16;

pub struct Blocks<R> {
    input: R,
    framing: Framing,
    block: Cursor<Vec<u8>>,
}

enum Framing {
    Lz4,
    Lzop { flags: u32 },
    Ended,
}

impl<R: BufRead> Blocks<R> {
    pub fn lz4(mut input: R) -> io::Result<Blocks<R>> {
        read_bytes(&mut input, LZ4_MAGIC.len())?;
        if input.fill_buf()?.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Blocks { input, framing: Framing::Lz4, block: Cursor::default() })
    }

    pub fn lzop(mut input: R) -> io::Result<Blocks<R>> {
        const HAS_FILTER: u32 = 0x800;
        // Magic, three versions, method and level, as written since lzop 0.94.
        read_bytes(&mut input, LZOP_MAGIC.len() + 8)?;
        let flags = read_be32(&mut input)?;
        if flags & HAS_FILTER != 0 {
            return Err(invalid("filters are not supported"));
        }
        let _mode_and_time = read_bytes(&mut input, 12)?;
        let name_length = read_bytes(&mut input, 1)?[0];
        let _name_and_checksum = read_bytes(&mut input, usize::from(name_length) + 4)?;
        Ok(Blocks { input, framing: Framing::Lzop { flags }, block: Cursor::default() })
    }

    /// LZ4 has no end mark: it stops at padding, at a kernel's trailing size, or at what cannot be a block's length.
    fn next_lz4(&mut self) -> io::Result<Option<Vec<u8>>> {
        let ahead = self.input.fill_buf()?;
        let Some(&word) = ahead.first_chunk().filter(|_| ahead.len() > 4) else { return Ok(None) };
        let length = u32::from_le_bytes(word) as usize;
        if word == LZ4_MAGIC {
            self.input.consume(4);
            return Ok(Some(Vec::new()));
        }
        if length == 0 || length > LARGEST_ENCODED_BLOCK {
            return Ok(None);
        }
        self.input.consume(4);
        let encoded = read_bytes(&mut self.input, length)?;
        // No byte stands for more than 255.
        let mut block = vec![0; LARGEST_BLOCK.min(length * 255)];
        let size = lz4_flex::block::decompress_into(&encoded, &mut block).map_err(invalid)?;
        block.truncate(size);
        Ok(Some(block))
    }

    fn next_lzop(&mut self, flags: u32) -> io::Result<Option<Vec<u8>>> {
        const CHECKSUMS_OF_DECODED: u32 = 0x101;
        const CHECKSUMS_OF_ENCODED: u32 = 0x202;
        let size = read_be32(&mut self.input)? as usize;
        if size == 0 {
            return Ok(None);
        }
        let length = read_be32(&mut self.input)? as usize;
        if size > LARGEST_BLOCK || length > size {
            return Err(invalid("a block has an impossible size"));
        }
        let checksums = flags & (CHECKSUMS_OF_DECODED | if length < size { CHECKSUMS_OF_ENCODED } else { 0 });
        read_bytes(&mut self.input, 4 * checksums.count_ones() as usize)?;
        let encoded = read_bytes(&mut self.input, length)?;
        if length == size {
            return Ok(Some(encoded));
        }
        let mut block = vec![0; size];
        match lzokay::decompress::decompress(&encoded, &mut block) {
            Ok(decoded) if decoded == size => Ok(Some(block)),
            _ => Err(invalid("a block does not decode to its size")),
        }
    }
}

impl<R: BufRead> Read for Blocks<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() {
            let next = match self.framing {
                Framing::Lz4 => self.next_lz4()?,
                Framing::Lzop { flags } => self.next_lzop(flags)?,
                Framing::Ended => return Ok(0),
            };
            match next {
                Some(block) => self.block = Cursor::new(block),
                None => self.framing = Framing::Ended,
            }
        }
        self.block.read(out)
    }
}

fn read_bytes(input: &mut impl Read, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn read_be32(input: &mut impl Read) -> io::Result<u32> {
    let mut bytes = [0; 4];
    input.read_exact(&mut bytes)?;
    Ok(u32::from_be_bytes(bytes))
}

fn invalid(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}
