//! TLS with a certificate from an authority made on the spot.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use tempfile::NamedTempFile;

/// An authority, and a certificate of it for this machine.
pub struct Tls {
    /// The authority's certificate.
    pub ca_file: NamedTempFile,
    pub(crate) config: Arc<ServerConfig>,
    /// The certificate and its key, for a server that is another program.
    pub server_pem: String,
}

impl Tls {
    /// Makes both anew.
    pub fn generate() -> Result<Self> {
        Self::with_clients(false)
    }

    /// If `certified`, a client must show a certificate of the same authority, such as the server's own.
    pub fn with_clients(certified: bool) -> Result<Self> {
        Self::for_key(KeyPair::generate()?, certified)
    }

    /// For a server that reads only RSA keys.
    pub fn generate_rsa() -> Result<Self> {
        Self::for_key(KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?, false)
    }

    fn for_key(key: KeyPair, certified: bool) -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "graphferry test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let ca_file = NamedTempFile::with_suffix(".pem")?;
        std::fs::write(&ca_file, authority.pem())?;

        let names = ["localhost".to_owned(), "127.0.0.1".to_owned()];
        let certificate = CertificateParams::new(names)?.signed_by(&key, &authority)?;
        let server_pem = certificate.pem() + &key.serialize_pem();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone())?;
        let clients = match certified {
            true => WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?,
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_single_cert(vec![certificate.into()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        Ok(Self { ca_file, config: Arc::new(config), server_pem })
    }

    pub(crate) fn accept(&self, client: TcpStream) -> io::Result<StreamOwned<ServerConnection, TcpStream>> {
        Ok(StreamOwned::new(ServerConnection::new(self.config.clone()).map_err(io::Error::other)?, client))
    }
}
