//! The index at the end of an xz stream, which lists the size of each block.

/// The decoded size of the last stream, if its index is whole.
pub fn decoded_size(bytes: &[u8]) -> Option<u64> {
    let (rest, footer) = bytes.split_last_chunk::<12>().filter(|(_, footer)| footer.ends_with(b"YZ"))?;
    let length = (u32::from_le_bytes(*footer[4..].first_chunk()?) as usize).checked_add(1)?.checked_mul(4)?;
    let (index, checksum) = rest[rest.len().checked_sub(length)?..].split_last_chunk()?;
    let mut crc = flate2::Crc::new();
    crc.update(index);
    if crc.sum() != u32::from_le_bytes(*checksum) {
        return None;
    }
    let mut numbers = gimli::EndianSlice::new(index.strip_prefix(&[0])?, gimli::LittleEndian);
    let mut next = || gimli::leb128::read::unsigned(&mut numbers).ok();
    (0..next()?).try_fold(0u64, |total, _| {
        let _encoded = next()?;
        Some(total.saturating_add(next()?))
    })
}
