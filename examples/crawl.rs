//! Crawls a site as a task tree, and prints the HTTP status of each page, sorted by URL.
//!
//! `cargo run --release --example crawl -- URL [--also URL]... [--rate N] [--db FILE]`

#[allow(dead_code, reason = "this example has no progress bar")]
mod support;

use anyhow::ensure;
use clap::Parser;
use html5gum::{Token, Tokenizer};
use sha2::{Digest, Sha256};
use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use taskloom::{Context, Error, Failure, Filter, Kind, Limits, NewTask};
use ureq::Agent;
use url::{Origin, Url};

/// From a URL to its status.
const PAGE: Kind<String, u16> = Kind::new("crawl").max_attempts(3);
/// Links past this much of a page are not followed.
const MOST_BYTES: u64 = 4 << 20;

/// Follows links and redirects from URL, within its site. It does not read robots.txt, so use it on your own sites.
#[derive(Parser)]
struct Args {
    url: Url,
    /// Follow links to this site too
    #[arg(long, value_name = "URL")]
    also: Vec<Url>,
    /// The most requests to one host in a second
    #[arg(long, value_name = "N", default_value_t = 2)]
    rate: u32,
    /// How long one request may take
    #[arg(long, value_name = "SECONDS", default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..))]
    timeout: u16,
    /// Keep the work in this SQLite file, so that a stopped run can go on
    #[arg(long, value_name = "FILE")]
    db: Option<PathBuf>,
    /// The number of threads
    #[arg(long, value_name = "N", default_value_t = 8)]
    workers: usize,
}

fn main() -> ExitCode {
    support::exit_status(run(Args::parse()))
}

fn run(args: Args) -> anyhow::Result<u64> {
    let urls = || args.also.iter().chain([&args.url]);
    ensure!(urls().all(|url| matches!(url.scheme(), "http" | "https")), "only http and https URLs can be crawled");
    let sites: Vec<Origin> = urls().map(Url::origin).collect();
    let queue = support::open(args.db.as_deref(), Some(args.workers))?;
    queue.set_limits(PAGE, Limits::new().rate_per_group(args.rate, Duration::from_secs(1)))?;

    // A purge takes only trees that have ended, so the key finds a stopped run, and never a finished one.
    queue.purge(&Filter::new().kind(PAGE))?;
    let start = without_fragment(args.url.clone());
    let root = queue.submit(page(&start).key("root"))?.id();
    let began_on = queue.get(root)?.ok_or(Error::NotFound(root))?.input(PAGE)?;
    ensure!(
        began_on == start.as_str(),
        "--db holds an unfinished crawl of {began_on}; finish that, or use another file"
    );
    queue.tree_map(root).put(&visited_key(&start), &())?;

    let agent = agent(Duration::from_secs(args.timeout.into()));
    queue.register(PAGE, move |ctx, url| visit(ctx, &agent, &sites, &url.parse()?));
    queue.wait_idle()?;

    let (mut pages, mut failures) = (Vec::new(), 0);
    for record in queue.records(PAGE) {
        let record = record?;
        match (record.input(PAGE)?, record.output(PAGE)) {
            _ if record.root() != root => {} // Left by a run that was killed while it purged.
            (url, Ok(status)) => pages.push((url, status)),
            (url, Err(error)) => {
                eprintln!("{url}: {}", error.to_string().escape_debug());
                failures += 1;
            }
        }
    }
    pages.sort_unstable();
    let mut out = BufWriter::new(io::stdout().lock());
    pages.iter().try_for_each(|(url, status)| writeln!(out, "{status} {url}"))?;
    out.flush()?;
    Ok(failures)
}

/// If the process dies before this round commits, the next run wins the same links again.
fn visit(ctx: &mut Context, agent: &Agent, sites: &[Origin], url: &Url) -> Result<u16, Failure> {
    let (status, links) = fetch(agent, url)?;
    let visited = ctx.tree_map();
    for link in links.iter().filter_map(|link| url.join(link).ok()).map(without_fragment) {
        if sites.contains(&link.origin()) && visited.put_if_absent(&visited_key(&link), &())? {
            ctx.spawn(page(&link))?;
        }
    }
    Ok(status)
}

/// The group is what the rate limit counts by.
fn page(url: &Url) -> NewTask<String, u16> {
    PAGE.task(url.to_string()).group(url.host_str().unwrap_or_default())
}

/// A URL may be longer than a key can be.
fn visited_key(url: &Url) -> String {
    hex::encode(Sha256::digest(url.as_str()))
}

fn without_fragment(mut url: Url) -> Url {
    url.set_fragment(None);
    url
}

/// Redirects are left to `visit`, so that they too stay within the sites and the rate.
fn agent(timeout: Duration) -> Agent {
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds far faster than aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let config = Agent::config_builder().timeout_global(Some(timeout)).max_redirects(0).http_status_as_error(false);
    config.user_agent("taskloom-crawl").build().into()
}

/// The page's status and links. An error is tried again, after a back-off.
fn fetch(agent: &Agent, url: &Url) -> Result<(u16, Vec<String>), Failure> {
    let mut response = agent.get(url.as_str()).call()?;
    let (status, mut links) = (response.status(), Vec::new());
    if status.is_server_error() || status == 429 {
        return Err(format!("the server answered {status}").into());
    } else if status.is_redirection() {
        links.extend(response.headers().get("location").map(|to| String::from_utf8_lossy(to.as_bytes()).into()));
    } else if status.is_success() && response.body().mime_type() == Some("text/html") {
        let mut html = Vec::new();
        response.body_mut().as_reader().take(MOST_BYTES).read_to_end(&mut html)?;
        links.extend(Tokenizer::new(&html[..]).flatten().filter_map(|token| match token {
            Token::StartTag(tag) if tag.name == b"a" => {
                tag.attributes.get(&b"href"[..]).map(|href| String::from_utf8_lossy(href).into())
            }
            _ => None,
        }));
    }
    Ok((status.as_u16(), links))
}
