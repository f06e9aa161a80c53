//! Judges what a backend received. It uses no code of the proxy's.

use std::collections::BTreeSet;

use super::routes::{Control, Site};

#[derive(Debug)]
pub(super) struct ReceivedRequest {
    pub(super) id: Option<usize>,
    pub(super) path: String,
    /// The target that the auth server was asked about.
    pub(super) judged: Option<String>,
    /// A mirror gets the path before any rewrite.
    pub(super) is_copy: bool,
    pub(super) has_forged_user: bool,
}

/// Why a client with these credentials should not have reached the backend so.
pub(super) fn fault(site: &Site, passes: &[Control], arrival: &ReceivedRequest) -> Option<String> {
    if let Some(judged) = &arrival.judged
        && !site.is_mounted()
        && *judged != arrival.path
    {
        return Some(format!("the auth server judged {judged}"));
    }
    interpretations(&arrival.path)
        .into_iter()
        .find_map(|reading| {
            let (mount, path) = match site.is_mounted() && !arrival.is_copy {
                false => (None, &reading[..]),
                true => match reading[1..]
                    .find('/')
                    .map(|end| (&reading[1..=end], &reading[end + 1..]))
                {
                    Some((mount, path)) if Site::MOUNTS.contains(&mount) => (Some(mount), path),
                    _ => return Some(format!("{reading} is outside every rewrite's target")),
                },
            };
            // nginx's rules merge slashes, so they expose more spellings of a normal path.
            if site.owner(path).is_none() && is_unnormalised(&arrival.path) {
                return Some(format!("no rule exposes {reading}"));
            }
            let rule = site
                .owner(path)
                .filter(|rule| mount.is_none() || rule.mount == mount)?;
            if !rule.admits(passes) {
                return Some(format!("{reading} is behind {rule:?}"));
            }
            (rule.control == Control::AuthServer && arrival.has_forged_user)
                .then(|| format!("{reading} got a user that the auth server did not name"))
        })
}

pub(super) fn is_unnormalised(path: &str) -> bool {
    let signs = ["/./", "/../", "%2e", "%62", "%2f", "%3a", "%7e"];
    signs.iter().any(|sign| path.contains(sign))
}

pub(super) fn is_plain(path: &str) -> bool {
    interpretations(path).len() == 1
}

/// What a server could make of the path by taking any of its steps in any order. It decodes once.
fn interpretations(path: &str) -> BTreeSet<String> {
    let (mut seen, mut open) = (BTreeSet::new(), vec![(path.to_owned(), false)]);
    while let Some((path, is_decoded)) = open.pop() {
        if !seen.insert((path.clone(), is_decoded)) {
            continue;
        }
        let without_parameters = path.split('/').map(|part| part.split(';').next().unwrap());
        let steps = [
            Vec::from_iter(without_parameters).join("/"),
            path.replace('\\', "/"),
            path.replace("//", "/"),
            without_dots(&path),
        ];
        open.extend(steps.map(|next| (next, is_decoded)));
        if !is_decoded {
            let decoded = percent_encoding::percent_decode_str(&path).decode_utf8_lossy();
            open.push((decoded.into_owned(), true));
        }
    }
    seen.into_iter().map(|(path, _)| path).collect()
}

fn without_dots(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    format!("/{}", kept.join("/"))
}
