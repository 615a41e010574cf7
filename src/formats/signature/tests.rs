use super::SignatureStatus::*;
use super::*;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/signatures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn keys(names: &[&str]) -> Vec<Certificate> {
    names.iter().flat_map(|name| parse_certificates(&fixture(&format!("{name}.crt"))).unwrap()).collect()
}

fn with_trailer(before: &[u8], signature: &[u8], fields: [u8; 5]) -> Vec<u8> {
    let length = (signature.len() as u32).to_be_bytes();
    [&fixture("content"), before, signature, &fields, &[0; 3], &length, MARKER].concat()
}

fn signed(name: &str) -> Vec<u8> {
    with_trailer(b"", &fixture(&format!("{name}.p7s")), [0, 0, ID_PKCS7, 0, 0])
}

fn altered(mut module: Vec<u8>) -> Vec<u8> {
    module[0] ^= 1;
    module
}

fn signed_for_rhel_7() -> Vec<u8> {
    let names = [b"rsa key".to_vec(), fixture("rsa.id")].concat();
    with_trailer(&names, &[vec![1, 0], fixture("rsa.bare")].concat(), [1, 4, ID_X509, 7, 20])
}

fn efi_list(kind: [u8; 16], entry: &[u8]) -> Vec<u8> {
    let sizes = [44 + entry.len() as u32, 0, 16 + entry.len() as u32].map(u32::to_le_bytes);
    [&kind, sizes.as_flattened(), &[9; 16], entry].concat()
}

/// Modules, each with a file of certificates.
pub fn samples() -> Vec<[Vec<u8>; 2]> {
    let der = |name| keys(&[name])[0].der().to_vec();
    vec![
        [signed("rsa-sha256"), fixture("rsa.crt")],
        [signed("key-id"), efi_list(certificate::EFI_CERT_X509, &der("rsa"))],
        [signed("enclosed"), der("rsa")],
        [signed("attributes"), der("rsa")],
        [signed("p256-sha512"), der("p256")],
        [signed_for_rhel_7(), der("rsa")],
    ]
}

#[test]
fn every_key_and_hash_verifies_and_notices_a_flipped_bit() {
    let trusted = keys(&["rsa", "p256", "p384", "p521"]);
    let rsa = ["rsa-sha1", "rsa-sha224", "rsa-sha256", "rsa-sha384", "rsa-sha512", "rsa-sha3-256"];
    for name in rsa.into_iter().chain(["p256-sha512", "p384-sha1", "p384-sha256", "p521-sha256", "p521-sha512"]) {
        let signer = || format!("{} key", name.split('-').next().unwrap());
        assert_eq!(verify(&signed(name), &trusted), Valid { signer: signer() }, "{name}");
        assert_eq!(verify(&altered(signed(name)), &trusted), BadDigest { signer: signer() }, "{name}");
        assert_eq!(verify(&altered(signed(name)), &[]), UnknownKey { signer: signer() }, "{name}");
    }
}

#[test]
fn a_key_is_found_by_its_identifier() {
    assert_eq!(verify(&signed("key-id"), &keys(&["p256", "rsa"])), Valid { signer: hex(&fixture("rsa.id")) });
}

#[test]
fn signed_attributes_are_fatal_even_with_an_unknown_key() {
    for trusted in [keys(&["rsa"]), vec![]] {
        assert_eq!(verify(&signed("attributes"), &trusted), BadDigest { signer: "rsa key".into() });
    }
}

#[test]
fn an_enclosed_certificate_needs_a_trusted_issuer() {
    assert!(matches!(verify(&signed("enclosed"), &keys(&["rsa"])), Valid { .. }));
    assert!(matches!(verify(&signed("enclosed"), &keys(&["p256"])), UnknownKey { .. }));
    assert!(matches!(verify(&altered(signed("enclosed")), &[]), BadDigest { .. }));
}

#[test]
fn other_algorithms_are_unsupported_or_unverifiable() {
    assert_eq!(verify(&signed("pss"), &keys(&["rsa"])), Unsupported);
    assert_eq!(verify(&signed("rsa-md5"), &keys(&["rsa"])), Unverifiable { signer: "rsa key".into() });
}

#[test]
fn the_descriptor_is_checked() {
    let message = fixture("rsa-sha256.p7s");
    assert_eq!(verify(&fixture("content"), &[]), Unsigned);
    assert_eq!(verify(&with_trailer(b"", &message, [0, 0, 0, 0, 0]), &[]), Unsupported);
    assert_eq!(verify(&with_trailer(b"", &message, [0, 4, ID_PKCS7, 0, 0]), &[]), SignatureStatus::StrayFields);
    assert_eq!(verify(&signed("rsa-sha256")[fixture("content").len()..], &[]), Malformed);
    for cut in 0..message.len() {
        assert_eq!(verify(&with_trailer(b"", &message[..cut], [0, 0, ID_PKCS7, 0, 0]), &[]), Malformed);
    }
}

#[test]
fn the_trailer_of_rhel_7_verifies() {
    let module = signed_for_rhel_7();
    let signer = || "rsa key".to_owned();
    assert_eq!(style(&module), Some(SignatureStyle::X509));
    assert_eq!(verify(&module, &keys(&["rsa"])), Valid { signer: signer() });
    assert_eq!(verify(&module, &keys(&["p256"])), UnknownKey { signer: signer() });
    assert_eq!(verify(&altered(module), &keys(&["rsa"])), BadDigest { signer: signer() });
}

#[test]
fn certificates_read_alike_in_every_container() {
    let expected = keys(&["rsa", "p384"]);
    let pem = String::from_utf8([fixture("rsa.crt"), fixture("p384.crt")].concat()).unwrap();
    let x509 = certificate::EFI_CERT_X509;
    let lists =
        [efi_list(x509, expected[0].der()), efi_list([1; 16], &[2; 32]), efi_list(x509, expected[1].der())].concat();
    let pasted = format!("\u{feff}subject=x\n{}", pem.replace('\n', " \r\n\r\n  "));
    let der = [expected[0].der(), expected[1].der()].concat();
    for bytes in [pem.as_bytes(), pasted.as_bytes(), &der, &lists, &[&[6, 0, 0, 0], &lists[..]].concat()] {
        assert_eq!(parse_certificates(bytes).unwrap(), expected);
    }
    for bytes in [b"", &pem.as_bytes()[..200], &der[..der.len() - 1], &lists[..lists.len() - 1]] {
        assert!(parse_certificates(bytes).is_err());
    }
}

#[test]
fn only_the_trusted_list_of_a_kernel_is_found() {
    let list = |certificates: &[Certificate]| {
        let mut bytes: Vec<u8> = certificates.iter().flat_map(Certificate::der).copied().collect();
        let length = bytes.len() as u64;
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        [bytes, length.to_le_bytes().to_vec()].concat()
    };
    let mut wireless = keys(&["p521"])[0].der().to_vec();
    wireless.resize(1024, 0xff);
    let (trusted, revoked) = (keys(&["rsa", "p384"]), keys(&["p256"]));
    assert_eq!(find_certificates(&[wireless, list(&trusted), list(&revoked)].concat()), trusted);
}

#[test]
fn a_signature_names_what_a_kernel_needs_for_it() {
    use Algorithm::*;
    for (name, needed) in [
        ("rsa-sha224", &[Sha256][..]),
        ("rsa-sha384", &[Sha512]),
        ("rsa-sha3-256", &[Sha3]),
        ("p384-sha1", &[Sha1, Ecdsa]),
        ("p521-sha256", &[Sha256, Ecdsa, P521]),
    ] {
        assert_eq!(algorithms(&signed(name)), needed, "{name}");
    }
    assert_eq!(algorithms(&signed_for_rhel_7()), []);
}
