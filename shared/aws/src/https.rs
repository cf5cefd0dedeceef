/// For services that are called without an SDK. It trusts the system's certificates.
#[expect(deprecated, reason = "the SDK's client uses ring too, and a second provider would add minutes to a build")]
pub fn https_client() -> reqwest::ClientBuilder {
    // It fails only if one is installed already.
    rustls::crypto::ring::default_provider().install_default().ok();
    reqwest::Client::builder()
}
