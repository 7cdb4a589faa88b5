//! What `sslmode` and its companions ask of a connection.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use std::sync::Arc;

/// The `sslrootcert` that stands for the operating system's authorities.
const SYSTEM: &str = "system";

/// The URL's parameters, as they were written.
pub(super) struct TlsSettings {
    pub mode: Option<String>,
    pub roots: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

#[derive(Clone)]
pub(super) struct Tls {
    pub config: Arc<ClientConfig>,
    /// Whether a server that offers no TLS is refused.
    pub is_required: bool,
}

impl Tls {
    /// `None` if TLS is turned off. An error says what is wrong with the URL.
    pub fn new(settings: &TlsSettings) -> Result<Option<Self>, String> {
        let roots = settings.roots.as_deref();
        let default_mode = if roots == Some(SYSTEM) { "verify-full" } else { "prefer" };
        let mode = settings.mode.as_deref().unwrap_or(default_mode);
        let trust = match (mode, roots) {
            ("disable", _) => return Ok(None),
            ("verify-full", None | Some(SYSTEM)) => Trust::IssuerAndName(system_roots()?),
            ("verify-full", Some(path)) => Trust::IssuerAndName(roots_in(path)?),
            // Anyone can get a certificate from a public authority, so only its name proves anything.
            (_, Some(SYSTEM)) => return Err("sslrootcert=system needs sslmode=verify-full".into()),
            ("verify-ca", None) => return Err("sslmode=verify-ca needs an sslrootcert file".into()),
            ("allow" | "prefer" | "require" | "verify-ca", Some(path)) => Trust::Issuer(roots_in(path)?),
            ("allow" | "prefer" | "require", None) => Trust::Anyone,
            _ => return Err("its sslmode must be disable, allow, prefer, require, verify-ca or verify-full".into()),
        };
        let config = client_config(trust, settings)?;
        Ok(Some(Self { config: config.into(), is_required: !matches!(mode, "allow" | "prefer") }))
    }
}

fn client_config(trust: Trust, settings: &TlsSettings) -> Result<ClientConfig, String> {
    #[allow(deprecated, reason = "it lacks post-quantum key exchange; a program that needs it installs its own")]
    let ring = || Arc::new(rustls::crypto::ring::default_provider());
    let provider = CryptoProvider::get_default().cloned().unwrap_or_else(ring);
    let verifier = Arc::new(Verifier { trust, algorithms: provider.signature_verification_algorithms });
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?.dangerous().with_custom_certificate_verifier(verifier);
    match (&settings.certificate, &settings.key) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(certificate), Some(key)) => {
            let chain = certificates_in("sslcert", certificate)?;
            let key = PrivateKeyDer::from_pem_file(key).map_err(|_| "its sslkey file has no key that can be read")?;
            builder.with_client_auth_cert(chain, key).map_err(|error| format!("its sslcert and sslkey: {error}"))
        }
        _ => Err("its sslcert and sslkey go together".into()),
    }
}

fn certificates_in(parameter: &str, path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    certificates.map_err(|error| format!("its {parameter} file cannot be read: {error}"))
}

fn roots_in(path: &str) -> Result<RootCertStore, String> {
    root_store(certificates_in("sslrootcert", path)?).ok_or_else(|| "its sslrootcert file has no certificate".into())
}

fn system_roots() -> Result<RootCertStore, String> {
    let roots = root_store(rustls_native_certs::load_native_certs().certs);
    roots.ok_or_else(|| "this system trusts no certificate authority; give an sslrootcert file".into())
}

fn root_store(certificates: Vec<CertificateDer<'static>>) -> Option<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    (!roots.is_empty()).then_some(roots)
}

/// What is checked of the server's certificate.
#[derive(Debug)]
enum Trust {
    /// Nothing, so it need not even be one that rustls can read.
    Anyone,
    Issuer(RootCertStore),
    IssuerAndName(RootCertStore),
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Trust::Issuer(roots) | Trust::IssuerAndName(roots) = &self.trust {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, now, self.algorithms.all)?;
            if matches!(self.trust, Trust::IssuerAndName(_)) {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.trust {
            Trust::Anyone => Ok(HandshakeSignatureValid::assertion()),
            _ => verify_tls12_signature(message, certificate, signature, &self.algorithms),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.trust {
            Trust::Anyone => Ok(HandshakeSignatureValid::assertion()),
            _ => verify_tls13_signature(message, certificate, signature, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
