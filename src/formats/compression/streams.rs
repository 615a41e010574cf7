//! Compressed streams that follow each other, read as one.

use std::cell::Cell;
use std::io::{self, BufRead, Read};
use std::rc::Rc;

use super::Codec;

pub struct Streams<'a> {
    codec: Codec,
    input: SharedInput<'a>,
    open: Open<'a>,
    /// Absent once the last stream has ended.
    current: Option<Box<dyn Read + 'a>>,
}

type Open<'a> = fn(Codec, SharedInput<'a>) -> io::Result<Box<dyn Read + 'a>>;

/// The unread input, which stays in sight while a decoder owns its reader.
#[derive(Clone)]
pub(super) struct SharedInput<'a>(Rc<Cell<&'a [u8]>>);

impl<'a> Streams<'a> {
    pub(super) fn new(codec: Codec, bytes: &'a [u8], open: Open<'a>) -> io::Result<Streams<'a>> {
        let input = SharedInput(Rc::new(Cell::new(bytes)));
        Ok(Streams { codec, current: Some(open(codec, input.clone())?), input, open })
    }

    /// What follows the last stream, once all has been read.
    pub fn rest(&self) -> &'a [u8] {
        self.input.0.get()
    }
}

impl Read for Streams<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(current) = &mut self.current {
            let count = current.read(out)?;
            if count > 0 || out.is_empty() {
                return Ok(count);
            }
            // Four bytes are a kernel's size, even when they look like a stream.
            let goes_on = self.rest().len() > 4 && Codec::detect_any(self.rest()) == Some(self.codec);
            self.current = goes_on.then(|| (self.open)(self.codec, self.input.clone())).transpose()?;
        }
        Ok(0)
    }
}

impl Read for SharedInput<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.0.get().read(out)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for SharedInput<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.0.get())
    }

    fn consume(&mut self, count: usize) {
        self.0.set(self.0.get().get(count..).unwrap_or_default());
    }
}
