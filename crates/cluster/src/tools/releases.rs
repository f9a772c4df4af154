//! Installing from each project's own release downloads, with `curl` and `tar`.

use std::env::consts::{ARCH, OS};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use super::{KUBERNETES, Tool};
use crate::command::output;

const KUBERNETES_PATCH: u32 = 3;
const ETCD: &str = "v3.6.5";
const HELM: &str = "v4.2.0";

pub(super) struct Release {
    tool: Tool,
    url: String,
    /// The URL of a lone SHA-256 digest, or of lines as `sha256sum` prints them.
    checksums_url: String,
    /// The folder that holds the program, if the download is a gzipped tar archive.
    folder_in_archive: Option<String>,
}

pub(super) fn official() -> Result<Vec<Release>> {
    let arch = match (OS, ARCH) {
        ("linux", "x86_64") => "amd64",
        ("linux", "aarch64") => "arm64",
        _ => bail!("Kubernetes publishes no servers for {OS} on {ARCH}; install micromamba"),
    };
    let kubernetes =
        format!("https://dl.k8s.io/release/v{KUBERNETES}.{KUBERNETES_PATCH}/bin/linux/{arch}");
    let etcd = format!("https://github.com/etcd-io/etcd/releases/download/{ETCD}");
    let helm = format!("https://get.helm.sh/helm-{HELM}-linux-{arch}.tar.gz");
    let release = |tool: Tool| match tool {
        Tool::Etcd => Release {
            tool,
            url: format!("{etcd}/etcd-{ETCD}-linux-{arch}.tar.gz"),
            checksums_url: format!("{etcd}/SHA256SUMS"),
            folder_in_archive: Some(format!("etcd-{ETCD}-linux-{arch}")),
        },
        Tool::Helm => Release {
            tool,
            url: helm.clone(),
            checksums_url: format!("{helm}.sha256sum"),
            folder_in_archive: Some(format!("linux-{arch}")),
        },
        Tool::ApiServer | Tool::ControllerManager | Tool::Scheduler | Tool::Kubectl => Release {
            tool,
            url: format!("{kubernetes}/{}", tool.name()),
            checksums_url: format!("{kubernetes}/{}.sha256", tool.name()),
            folder_in_archive: None,
        },
    };
    Ok(Tool::ALL.map(release).into())
}

pub(super) fn install(releases: &[Release], bin: &Path) -> Result<()> {
    fs::create_dir_all(bin)?;
    releases.iter().try_for_each(|release| {
        install_one(release, bin).with_context(|| format!("cannot install {}", release.url))
    })
}

fn install_one(release: &Release, bin: &Path) -> Result<()> {
    let staging = tempfile::tempdir_in(bin)?;
    let mut program = staging.path().join("download");
    let checksums = output(&mut curl(&release.checksums_url), "")?;
    output(curl(&release.url).arg("--output").arg(&program), "")?;

    let expected = published_checksum(&checksums, &release.url)
        .with_context(|| format!("{} has no checksum for it", release.checksums_url))?;
    let digest = Sha256::digest(fs::read(&program)?);
    let actual: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    ensure!(actual == expected, "its SHA-256 is {actual}, but {expected} is published");

    if let Some(folder) = &release.folder_in_archive {
        let member = format!("{folder}/{}", release.tool.name());
        let mut tar = Command::new("tar");
        output(tar.current_dir(&staging).arg("-xzf").arg(&program).arg(&member), "")?;
        program = staging.path().join(member);
    }
    fs::set_permissions(&program, Permissions::from_mode(0o755))?;
    Ok(fs::rename(program, bin.join(release.tool.name()))?)
}

/// The command that downloads a URL. It is curl, which knows the user's proxies and certificate authorities.
fn curl(url: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--silent", "--show-error", "--location", "--proto-redir", "=https"]);
    curl.args(["--connect-timeout", "30", "--retry", "2", url]);
    curl
}

fn published_checksum<'a>(checksums: &'a str, url: &str) -> Option<&'a str> {
    let file = url.rsplit('/').next()?;
    checksums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let digest = words.next()?;
        words.next().is_none_or(|name| name.trim_start_matches('*') == file).then_some(digest)
    })
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::thread;

    use tempfile::{TempDir, tempdir};

    use super::*;

    /// A program, the same in an archive, and their checksums in both published forms.
    fn release_site() -> TempDir {
        let site = tempdir().unwrap();
        let script = "mkdir linux && printf '#!/bin/sh\\necho ran\\n' | tee kubectl >linux/helm
            tar -czf helm.tar.gz linux
            sum() { sha256sum \"$@\" 2>/dev/null || shasum -a 256 \"$@\"; }
            sum kubectl helm.tar.gz >SHA256SUMS
            sum kubectl | cut -c1-64 >kubectl.sha256";
        output(Command::new("sh").current_dir(&site).args(["-ec", script]), "").unwrap();
        site
    }

    fn serve(site: &Path) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, site) = (listener.local_addr().unwrap(), site.to_owned());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let name = request[0].split(['/', ' ']).nth(2).unwrap();
                let response = match fs::read(site.join(name)) {
                    Ok(body) => [b"HTTP/1.0 200 OK\r\n\r\n", &body[..]].concat(),
                    Err(_) => b"HTTP/1.0 404 Not Found\r\n\r\n".to_vec(),
                };
                stream.write_all(&response).unwrap();
            }
        });
        format!("http://{address}")
    }

    fn install_from(site: &TempDir) -> (Result<()>, TempDir) {
        let (url, bin) = (serve(site.path()), tempdir().unwrap());
        let release = |tool, file, checksums, folder: Option<&str>| Release {
            tool,
            url: format!("{url}/{file}"),
            checksums_url: format!("{url}/{checksums}"),
            folder_in_archive: folder.map(str::to_owned),
        };
        let releases = [
            release(Tool::Kubectl, "kubectl", "kubectl.sha256", None),
            release(Tool::Helm, "helm.tar.gz", "SHA256SUMS", Some("linux")),
        ];
        (install(&releases, bin.path()), bin)
    }

    #[test]
    fn plain_and_archived_programs_are_installed() {
        let (result, bin) = install_from(&release_site());
        result.unwrap();
        for name in ["kubectl", "helm"] {
            assert_eq!(output(&mut Command::new(bin.path().join(name)), "").unwrap(), "ran\n");
        }
    }

    #[test]
    fn an_altered_download_is_refused() {
        let site = release_site();
        fs::write(site.path().join("kubectl"), "altered").unwrap();
        let (result, bin) = install_from(&site);
        assert!(format!("{:#}", result.unwrap_err()).contains("its SHA-256 is"));
        assert_eq!(fs::read_dir(&bin).unwrap().count(), 0);
    }

    #[test]
    fn a_download_without_a_checksum_is_refused() {
        let site = release_site();
        fs::write(site.path().join("SHA256SUMS"), "0123  another.tar.gz\n").unwrap();
        let (result, bin) = install_from(&site);
        assert!(format!("{:#}", result.unwrap_err()).contains("has no checksum for it"));
        assert!(!bin.path().join("helm").exists());
    }

    #[test]
    fn a_missing_download_names_its_address() {
        let site = release_site();
        fs::remove_file(site.path().join("kubectl")).unwrap();
        let message = format!("{:#}", install_from(&site).0.unwrap_err());
        assert!(message.contains("/kubectl") && message.contains("404"), "{message}");
    }
}
