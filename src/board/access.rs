//! Who may read and steer the board.
//!
//! No cookie is used, so a browser never presents the token on another site's behalf.

use super::http::{Refusal, Request, header};
use http::StatusCode;
use http::uri::Authority;
use std::net::{IpAddr, SocketAddr};
use subtle::ConstantTimeEq;

/// The page sends this with each request that can carry a header.
const PAGE_HEADER: &str = "x-taskloom-board";

pub(super) fn check_settings(address: SocketAddr, token: Option<&str>) -> Result<(), String> {
    match token {
        None if address.ip().is_loopback() => Ok(()),
        None => Err(format!("the board will not listen on {address} without a token, because that is not loopback")),
        Some(token) if (16..=1024).contains(&token.len()) && token.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Ok(())
        }
        Some(_) => Err("the board's token must be 16 to 1,024 visible ASCII characters".into()),
    }
}

/// Refuses a name that another site may have pointed at this machine. With a token, any name will do.
pub(super) fn check_host(request: &Request, token: Option<&str>) -> Result<(), Refusal> {
    let host = header(request, "host").and_then(|host| host.parse::<Authority>().ok());
    let host = host.ok_or_else(|| Refusal::bad("the request needs a valid Host header"))?;
    let is_local = host.host().eq_ignore_ascii_case("localhost")
        || host.host().trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if is_local || token.is_some() {
        return Ok(());
    }
    Err(Refusal::new(
        StatusCode::FORBIDDEN,
        "without a token, the board answers only to localhost and loopback addresses",
    ))
}

/// Refuses what a page of another origin has sent.
///
/// A proxy may rewrite `Host`, so comparing `Origin` with it comes last.
pub(super) fn check_origin(request: &Request) -> Result<(), Refusal> {
    let is_own = match header(request, "sec-fetch-site") {
        // Only the browser can set this. It does over HTTPS and to loopback.
        Some("same-origin") => true,
        // Another origin can add a header only after a CORS preflight, which the board never grants.
        None | Some("none") => request.headers().contains_key(PAGE_HEADER) || origin_is_host(request),
        Some(_) => false,
    };
    if is_own {
        Ok(())
    } else {
        Err(Refusal::new(StatusCode::FORBIDDEN, "the board takes no requests from other sites"))
    }
}

/// True also with no `Origin`, as from a client that is no browser.
fn origin_is_host(request: &Request) -> bool {
    let is_host = |origin: &str| {
        let authority = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
        authority.zip(header(request, "host")).is_some_and(|(origin, host)| origin.eq_ignore_ascii_case(host))
    };
    request.headers().get_all("origin").iter().all(|origin| origin.to_str().is_ok_and(is_host))
}

/// `in_query` is for streams, on which a browser can set no header.
pub(super) fn check_token(request: &Request, token: Option<&str>, in_query: Option<&str>) -> Result<(), Refusal> {
    let bearer = header(request, "authorization").and_then(|value| value.split_once(' '));
    let given = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, given)| given).or(in_query);
    if token.is_none_or(|token| given.is_some_and(|given| given.as_bytes().ct_eq(token.as_bytes()).into())) {
        return Ok(());
    }
    Err(Refusal::new(StatusCode::UNAUTHORIZED, "the token is missing or wrong"))
}

#[cfg(test)]
mod tests {
    use super::check_settings;

    #[test]
    fn only_loopback_needs_no_token() {
        for local in ["127.0.0.1:9094", "127.8.9.10:0", "[::1]:9094"] {
            assert_eq!(check_settings(local.parse().unwrap(), None), Ok(()));
        }
        for other in ["0.0.0.0:9094", "[::]:9094", "192.0.2.1:9094"].map(|address| address.parse().unwrap()) {
            assert!(check_settings(other, None).unwrap_err().contains("without a token"));
            assert!(check_settings(other, Some("")).is_err());
            assert_eq!(check_settings(other, Some("0123456789abcdef")), Ok(()));
        }
    }
}
