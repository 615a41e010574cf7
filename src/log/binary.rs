//! Tells text from other data by its control characters, which compressed data and wide encodings are full of.

use super::messages::Text;

const BLOCK: u64 = 256;
/// Random bytes have one in 11, and lines that end in NULs about one in 60.
const ONE_IN: u64 = 32;
const FEWEST: u64 = 3;

#[derive(Default)]
pub struct Census {
    previous: u8,
    has_bytes: bool,
    /// Of the block in hand.
    length: u64,
    controls: u64,
    /// Of the whole log, in bytes.
    text: u64,
    binary: u64,
}

impl Census {
    pub fn add(&mut self, bytes: &[u8]) {
        self.has_bytes |= !bytes.is_empty();
        for &byte in bytes {
            // A crash leaves a run of NULs, and a serial console puts one after each line.
            let is_padding = byte == 0 && matches!(self.previous, 0 | b'\n' | b'\r');
            self.previous = byte;
            self.length += u64::from(!is_padding);
            self.controls += u64::from(!is_padding && matches!(byte, 0..=6 | 0x10..=0x1a | 0x1c..=0x1f));
            if self.length == BLOCK {
                self.end_block();
            }
        }
    }

    fn end_block(&mut self) {
        let is_binary = self.controls >= FEWEST && self.controls * ONE_IN > self.length;
        *if is_binary { &mut self.binary } else { &mut self.text } += self.length;
        (self.length, self.controls) = (0, 0);
    }

    pub fn finish(mut self) -> Text {
        self.end_block();
        match self.binary {
            _ if self.has_bytes && self.binary >= self.text => Text::Hardly,
            0 => Text::Wholly,
            _ => Text::Mostly,
        }
    }
}
