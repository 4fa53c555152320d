//! Passwords as the tool's `PasswordEncryption` gives them.

use base64::prelude::{BASE64_STANDARD, Engine};
use graphferry_dialect::Block;
use graphferry_model::Result;
use rsa::pkcs8::DecodePrivateKey;
use rsa::{Pkcs1v15Encrypt, PrivateKey};

use crate::is_on;

/// The password of the block `nebula`, in clear.
pub fn read(nebula: Block) -> Result<String> {
    let given = nebula.need("pswd", Block::text)?;
    if !is_on(nebula, "enableRSA")? {
        return Ok(given.to_owned());
    }
    let decode = |text: &str| BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
    let key = decode(nebula.need("privateKey", Block::text)?).and_then(|der| PrivateKey::from_pkcs8_der(&der).ok());
    let Some(key) = key else {
        return nebula.refuse("privateKey", "this is not an RSA key", "give it as PKCS #8 in Base64, in double quotes");
    };
    let clear = decode(given).and_then(|sealed| key.decrypt(Pkcs1v15Encrypt, &sealed).ok());
    match clear.map(String::from_utf8) {
        Some(Ok(password)) => Ok(password),
        _ => {
            nebula.refuse("pswd", "`privateKey` does not decrypt this password", "give the two that were made together")
        }
    }
}
