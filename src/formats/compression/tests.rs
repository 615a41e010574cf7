use super::*;

pub const CODECS: [Codec; 7] = [Codec::Gzip, Codec::Xz, Codec::Zstd, Codec::Bzip2, Codec::Lzma, Codec::Lz4, Codec::Lzo];

pub fn encode(codec: Codec, data: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    let mut encoder: Box<dyn Read> = match codec {
        Codec::Gzip => Box::new(flate2::read::GzEncoder::new(data, flate2::Compression::fast())),
        Codec::Xz => Box::new(liblzma::read::XzEncoder::new(data, 0)),
        Codec::Zstd => Box::new(zstd::stream::read::Encoder::new(data, 1).unwrap()),
        Codec::Bzip2 => Box::new(bzip2::read::BzEncoder::new(data, bzip2::Compression::fast())),
        Codec::Lzma => {
            let options = liblzma::stream::LzmaOptions::new_preset(0).unwrap();
            Box::new(liblzma::read::XzEncoder::new_stream(data, Stream::new_lzma_encoder(&options).unwrap()))
        }
        Codec::Lz4 => {
            let block = lz4_flex::block::compress(data);
            return [&LZ4_MAGIC[..], &(block.len() as u32).to_le_bytes(), &block].concat();
        }
        Codec::Lzo => {
            let packed = lzokay::compress::compress(data).unwrap();
            let block = if packed.len() < data.len() { &packed[..] } else { data };
            let sizes = [data.len() as u32, block.len() as u32].map(u32::to_be_bytes);
            return [&LZOP_MAGIC[..], &[0; 29], sizes.as_flattened(), block, &[0; 4]].concat();
        }
    };
    encoder.read_to_end(&mut out).unwrap();
    out
}

fn sample() -> Vec<u8> {
    (0..3000).flat_map(|number| format!("line {number}\n").into_bytes()).collect()
}

#[test]
fn every_codec_decodes_one_stream_or_several() {
    for codec in CODECS {
        let encoded = encode(codec, &sample());
        assert_eq!(Codec::detect_any(&encoded), Some(codec));
        assert_eq!(codec.decode(&encoded, 1 << 20).unwrap(), sample(), "{codec}");
        assert_eq!(codec.decode(&encoded.repeat(2), 1 << 20).unwrap(), sample().repeat(2), "{codec}");
    }
}

#[test]
fn a_reader_leaves_what_follows_unread() {
    for codec in CODECS {
        let bytes = [&encode(codec, &sample())[..], b"070701"].concat();
        let mut rest = &bytes[..];
        io::copy(&mut codec.reader(&mut rest).unwrap(), &mut io::sink()).unwrap();
        assert_eq!(rest, b"070701", "{codec}");
    }
}

#[test]
fn a_cut_stream_is_damaged() {
    for codec in CODECS {
        let encoded = encode(codec, &sample());
        let outcome = codec.decode(&encoded[..encoded.len() / 2], 1 << 20);
        assert!(matches!(outcome, Err(DecodeError::Damaged(..))), "{codec}");
    }
}

#[test]
fn the_limit_is_exact_when_the_size_must_be_counted() {
    let size = sample().len() as u64;
    for codec in CODECS {
        let encoded = encode(codec, &sample());
        let decoded = codec.decode_holding(&encoded, 100, size).unwrap();
        assert_eq!((decoded.capacity() as u64, decoded), (size, sample()), "{codec}");
        assert!(matches!(codec.decode_holding(&encoded, 100, size - 1), Err(DecodeError::TooLarge(_))), "{codec}");
    }
}

#[test]
fn xz_declares_its_size() {
    assert_eq!(Codec::Xz.declared_size(&encode(Codec::Xz, &sample())), Some(sample().len() as u64));
}

#[test]
fn a_module_has_only_the_codecs_of_kmod() {
    assert_eq!(Codec::detect(&encode(Codec::Bzip2, b"x")), None);
}
