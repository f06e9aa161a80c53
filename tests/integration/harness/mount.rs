use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::Identity;

/// A Secret's volume, laid out and updated as the kubelet does it.
pub(crate) struct Mount(TempDir);

impl Mount {
    pub(crate) fn empty() -> Self {
        let folder = TempDir::new().unwrap();
        for name in ["tls.crt", "tls.key", "ca.crt"] {
            symlink(format!("..data/{name}"), folder.path().join(name)).unwrap();
        }
        Self(folder)
    }

    pub(crate) fn of(identity: &Identity, ca: &Identity) -> Self {
        let mount = Self::empty();
        mount.swap(identity, ca);
        mount
    }

    pub(crate) fn swap(&self, identity: &Identity, ca: &Identity) {
        let (root, version) = (self.0.path(), format!("..{}", fastrand::u64(..)));
        fs::create_dir(root.join(&version)).unwrap();
        for (name, pem) in [
            ("tls.crt", identity.certificate_pem()),
            ("tls.key", identity.key_pem()),
            ("ca.crt", ca.certificate_pem()),
        ] {
            fs::write(root.join(&version).join(name), pem).unwrap();
        }
        symlink(version, root.join("..data_tmp")).unwrap();
        fs::rename(root.join("..data_tmp"), root.join("..data")).unwrap();
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub(crate) fn pair_flags(&self) -> [String; 2] {
        [
            format!("--cert={}", self.path("tls.crt")),
            format!("--key={}", self.path("tls.key")),
        ]
    }
}
