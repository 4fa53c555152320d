//! SeaTunnel's ciphers, in CBC mode and with Base64 for the sealed text.

use arrow::array::{ArrayRef, StringArray};
use aws_lc_rs::cipher::{
    AES_128, AES_192, AES_256, DecryptionContext, EncryptionContext, PaddedBlockDecryptingKey,
    PaddedBlockEncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use des::Des;

use super::Call;

const AES_BLOCK: usize = 16;

pub fn des_encrypt(call: &Call) -> Result<ArrayRef> {
    call.each::<StringArray, _>(|row| {
        let cipher: cbc::Encryptor<Des> = cipher(call.text(0, row))?;
        Ok(Some(BASE64_STANDARD.encode(cipher.encrypt_padded_vec::<Pkcs7>(call.text(1, row).as_bytes()))))
    })
}

pub fn des_decrypt(call: &Call) -> Result<ArrayRef> {
    call.each::<StringArray, _>(|row| {
        let cipher: cbc::Decryptor<Des> = cipher(call.text(0, row))?;
        let sealed = BASE64_STANDARD.decode(call.text(1, row)).ok();
        match sealed.and_then(|sealed| String::from_utf8(cipher.decrypt_padded_vec::<Pkcs7>(&sealed).ok()?).ok()) {
            None => exec_err!("the text was not encrypted with this password"),
            text => Ok(text),
        }
    })
}

/// The key and the start vector that SeaTunnel's functions of these names use.
fn cipher<Cipher: KeyIvInit>(password: &str) -> Result<Cipher> {
    Cipher::new_from_slices(password.as_bytes().get(..8).unwrap_or_default(), b"12345678")
        .map_err(|_| exec_datafusion_err!("a password for DES has at least 8 characters"))
}

/// Without a start vector, a random one comes before the sealed bytes.
pub fn aes_encrypt(call: &Call) -> Result<ArrayRef> {
    let failed = |_| exec_datafusion_err!("the text cannot be encrypted");
    call.each::<StringArray, _>(|row| {
        let key = PaddedBlockEncryptingKey::cbc_pkcs7(aes_key(call.text(1, row))?).map_err(failed)?;
        let given = start_vector(call, row)?;
        let (mut start, mut sealed) = (given.unwrap_or_default(), call.text(0, row).as_bytes().to_vec());
        if given.is_none() {
            aws_lc_rs::rand::fill(&mut start).map_err(failed)?;
        }
        key.less_safe_encrypt(&mut sealed, EncryptionContext::Iv128(start.into())).map_err(failed)?;
        Ok(Some(BASE64_STANDARD.encode(if given.is_some() { sealed } else { [&start[..], &sealed].concat() })))
    })
}

pub fn aes_decrypt(call: &Call) -> Result<ArrayRef> {
    call.each::<StringArray, _>(|row| {
        let (key, given) = (aes_key(call.text(1, row))?, start_vector(call, row)?);
        let open = || {
            let mut bytes = BASE64_STANDARD.decode(call.text(0, row)).ok()?;
            let (start, sealed) = match given {
                Some(start) => (start, &mut bytes[..]),
                None => bytes.split_first_chunk_mut().map(|(start, rest)| (*start, rest))?,
            };
            let key = PaddedBlockDecryptingKey::cbc_pkcs7(key).ok().filter(|_| !sealed.is_empty())?;
            String::from_utf8(key.decrypt(sealed, DecryptionContext::Iv128(start.into())).ok()?.to_vec()).ok()
        };
        open().map(Some).ok_or_else(|| exec_datafusion_err!("the text was not encrypted with this key"))
    })
}

fn aes_key(text: &str) -> Result<UnboundCipherKey> {
    let bytes = match text.strip_prefix("base64:") {
        Some(digits) => BASE64_STANDARD.decode(digits).unwrap_or_default(),
        None if text.is_empty() => Vec::new(),
        None => digest(&SHA256, text.as_bytes()).as_ref()[..AES_BLOCK].to_vec(),
    };
    let size = [(16, &AES_128), (24, &AES_192), (32, &AES_256)].into_iter().find(|(size, _)| *size == bytes.len());
    let key = size.and_then(|(_, size)| UnboundCipherKey::new(size, &bytes).ok());
    key.ok_or_else(|| exec_datafusion_err!("a key for AES is a passphrase, or `base64:` and 16, 24 or 32 bytes"))
}

fn start_vector(call: &Call, row: usize) -> Result<Option<[u8; AES_BLOCK]>> {
    let given = (call.arguments.len() > 2).then(|| call.text(2, row).as_bytes().try_into());
    given.transpose().map_err(|_| exec_datafusion_err!("a start vector for AES has 16 bytes"))
}
