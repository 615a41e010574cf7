//! A bound on the work of reading types, whose members and names can be shared and so repeat without end.

/// What is left, in about the bytes that are looked at or kept.
pub struct Budget(usize);

impl Budget {
    /// All the structures of a kernel cost about 5 MiB.
    const FLOOR: usize = 64 << 20;
    const ENTRY: usize = 32;

    /// For reading `size` bytes of types.
    pub fn new(size: usize) -> Budget {
        Budget(size.saturating_mul(8).saturating_add(Budget::FLOOR))
    }

    /// Pays for one entry, and for `size` bytes that come with it. Nothing once the budget is spent.
    pub fn spend(&mut self, size: usize) -> Option<()> {
        self.spend_on_bytes(size.saturating_add(Budget::ENTRY))
    }

    pub fn spend_on_bytes(&mut self, size: usize) -> Option<()> {
        self.0 = self.0.checked_sub(size)?;
        Some(())
    }
}
