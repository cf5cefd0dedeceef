//! An HTTPS client for services that are called without an SDK.

/// The client trusts the system's certificates.
#[expect(deprecated, reason = "the SDK's client uses ring too, and a second provider would add minutes to a build")]
pub fn https_client() -> reqwest::ClientBuilder {
    // This fails only if a provider is already installed.
    rustls::crypto::ring::default_provider().install_default().ok();
    reqwest::Client::builder()
}
