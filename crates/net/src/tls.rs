//! Whom a secure connection trusts.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use graphferry_connector::Address;
use graphferry_model::{Error, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

/// The settings of secure connections: the system's authorities, or those of a file.
#[derive(Clone)]
pub struct Tls {
    config: Arc<ClientConfig>,
    authorities: Option<Arc<[CertificateDer<'static>]>>,
}

impl Tls {
    /// Takes the option `ca_file`. `None` for an address without `+s`.
    pub fn take(address: &mut Address, base_dir: &Path) -> Result<Option<Self>> {
        let ca_file = address.options.take::<PathBuf>("ca_file")?.map(|file| base_dir.join(file));
        if ca_file.is_some() && !address.tls {
            let help = format!("start the address with {}+s://", address.scheme);
            return Err(Error::usage("option `ca_file` needs TLS").help(help));
        }
        address.tls.then(|| Self::new(ca_file.as_deref())).transpose()
    }

    /// Also takes `client_cert_file` and `client_key_file`, for a client that goes by [`config`](Tls::config) alone.
    pub fn take_with_identity(address: &mut Address, base_dir: &Path) -> Result<Option<Self>> {
        let mut file = |name| address.options.take::<PathBuf>(name).map(|file| file.map(|file| base_dir.join(file)));
        match (file("client_cert_file")?, file("client_key_file")?, Self::take(address, base_dir)?) {
            (None, None, tls) => Ok(tls),
            (Some(chain), Some(key), Some(mut tls)) => {
                let chain =
                    CertificateDer::pem_file_iter(&chain).and_then(Iterator::collect).map_err(unusable(&chain))?;
                let secret = PrivateKeyDer::from_pem_file(&key).map_err(unusable(&key))?;
                let secret =
                    tls.config.crypto_provider().key_provider.load_private_key(secret).map_err(unusable(&key))?;
                let identity = SingleCertAndKey::from(CertifiedKey::new(chain, secret));
                Arc::make_mut(&mut tls.config).client_auth_cert_resolver = Arc::new(identity);
                Ok(Some(tls))
            }
            _ => Err(Error::usage("options `client_cert_file` and `client_key_file` need each other, and TLS")),
        }
    }

    /// Trusts the certificates in a PEM file, or else the system's.
    pub fn new(ca_file: Option<&Path>) -> Result<Self> {
        let unusable = |cause| Error::failed(format!("cannot set up TLS: {cause}"));
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().map_err(unusable)?;
        let (builder, authorities) = match ca_file.map(read_authorities).transpose()? {
            Some((roots, authorities)) => (builder.with_root_certificates(roots), Some(authorities.into())),
            None => (builder.with_platform_verifier().map_err(unusable)?, None),
        };
        Ok(Self { config: Arc::new(builder.with_no_client_auth()), authorities })
    }

    /// For a client that takes rustls's settings.
    pub fn config(&self) -> Arc<ClientConfig> {
        self.config.clone()
    }

    /// For a client that builds its own: the certificates of `ca_file`, if that was given.
    pub fn authorities(&self) -> Option<&[CertificateDer<'static>]> {
        self.authorities.as_deref()
    }
}

fn unusable<E: fmt::Display>(file: &Path) -> impl Fn(E) -> Error {
    move |cause| Error::usage(format!("cannot use {}: {cause}", file.display()))
}

fn read_authorities(file: &Path) -> Result<(RootCertStore, Vec<CertificateDer<'static>>)> {
    let certificates: Vec<_> =
        CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(unusable(file))?;
    let mut roots = RootCertStore::empty();
    for certificate in &certificates {
        roots.add(certificate.clone()).map_err(unusable(file))?;
    }
    if roots.is_empty() {
        Err(unusable(file)("it holds no certificate in PEM form"))
    } else {
        Ok((roots, certificates))
    }
}
