//! What the Secret holds: a certificate, and for a while the one before it.
//!
//! Each has an authority of its own, whose key is thrown away once it has signed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, date_time_ymd,
};

use super::{CERTIFICATE, Identity, KEY};

const AUTHORITY: &str = "ca.crt";
const PREVIOUS: &str = "previous-";
const LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);
/// How long before it expires a certificate is replaced.
pub const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_hours(120 * 24);
/// How far a certificate is backdated, for an API server whose clock is behind.
const BACKDATING: SignedDuration = SignedDuration::from_hours(24);

type Data = BTreeMap<String, ByteString>;

#[derive(Clone)]
pub struct Issued {
    pub identity: Identity,
    /// The PEM of the authority, the certificate and the key.
    files: [Vec<u8>; 3],
}

impl Issued {
    pub fn new(hosts: &BTreeSet<String>, now: Timestamp) -> Result<Self> {
        let midnight = |at: Timestamp| {
            let date = at.to_zoned(TimeZone::UTC).date();
            date_time_ymd(
                date.year().into(),
                date.month().unsigned_abs(),
                date.day().unsigned_abs(),
            )
        };
        let subject = |name: String, hosts: Vec<String>| {
            let mut subject = CertificateParams::new(hosts)?;
            subject.distinguished_name.push(DnType::CommonName, name);
            (subject.not_before, subject.not_after) =
                (midnight(now - BACKDATING), midnight(now + LIFETIME));
            anyhow::Ok(subject)
        };
        let mut authority = subject(format!("quotum webhook CA {now:.3}"), Vec::new())?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut server = subject("quotum webhooks".into(), hosts.iter().cloned().collect())?;
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let files =
            [authority.pem(), server.signed_by(&key, &authority)?.pem(), key.serialize_pem()];
        let issued = Self::from_files(files.map(String::into_bytes))?;
        // Storing one that does not pass would set off rotations without end.
        issued.verify(hosts, now)?;
        Ok(issued)
    }

    fn from_files(files: [Vec<u8>; 3]) -> Result<Self> {
        let [_, certificate, key] = &files;
        Ok(Self { identity: Identity::from_pem(certificate, key)?, files })
    }

    fn read(data: &Data, prefix: &str) -> Option<Self> {
        let file = |name| data.get(&format!("{prefix}{name}")).map(|bytes| bytes.0.clone());
        Self::from_files([file(AUTHORITY)?, file(CERTIFICATE)?, file(KEY)?]).ok()
    }

    fn entries(&self, prefix: &str) -> impl Iterator<Item = (String, ByteString)> {
        let names = [AUTHORITY, CERTIFICATE, KEY].map(|name| format!("{prefix}{name}"));
        names.into_iter().zip(self.files.clone().map(ByteString))
    }

    fn authority(&self) -> &[u8] {
        &self.files[0]
    }

    pub fn verify(&self, hosts: &BTreeSet<String>, at: Timestamp) -> Result<()> {
        hosts.iter().try_for_each(|host| {
            (self.identity.verify(self.authority(), host, at))
                .with_context(|| format!("the certificate does not hold for {host}"))
        })
    }
}

#[derive(Clone)]
pub struct Stored {
    pub current: Issued,
    pub previous: Option<Issued>,
}

impl Stored {
    /// Reads the Secret's data. Gives `None` if there is nothing to serve with.
    pub fn read(data: &Data) -> Option<Self> {
        Some(Self { current: Issued::read(data, "")?, previous: Issued::read(data, PREVIOUS) })
    }

    pub fn data(&self) -> Data {
        let previous = self.previous.iter().flat_map(|it| it.entries(PREVIOUS));
        self.current.entries("").chain(previous).collect()
    }

    pub fn bundle(&self) -> Vec<u8> {
        let authorities = [&self.current].into_iter().chain(&self.previous);
        authorities.flat_map(|it| [it.authority().trim_ascii(), b"\n"].concat()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(names: &[&str]) -> BTreeSet<String> {
        names.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_certificate_holds_for_its_names_and_its_year() {
        let (ours, now) =
            (hosts(&["quotum-webhook.queues.svc", "127.0.0.1", "::1"]), Timestamp::now());
        let issued = Issued::new(&ours, now).unwrap();
        let holds_after = |days: i64| issued.verify(&ours, now + BACKDATING * days as i32).is_ok();
        assert_eq!([-3, -1, 363, 366].map(holds_after), [false, true, true, false]);
        assert!(issued.verify(&hosts(&["quotum-webhook.other.svc"]), now).is_err());
        assert!(Issued::new(&hosts(&["not a host"]), now).is_err());
    }

    #[test]
    fn the_bundle_vouches_for_both_certificates_and_no_other() {
        let now = Timestamp::now();
        let [current, previous, stranger] =
            [(); 3].map(|()| Issued::new(&hosts(&["localhost"]), now).unwrap());
        let stored = Stored { current: current.clone(), previous: Some(previous.clone()) };
        let bundle = Stored::read(&stored.data()).unwrap().bundle();
        let is_trusted = |it: Issued| it.identity.verify(&bundle, "localhost", now).is_ok();
        assert_eq!([current, previous, stranger].map(is_trusted), [true, true, false]);
    }

    #[test]
    fn a_key_that_is_another_certificates_counts_as_nothing() {
        let [mut data, other] = [(); 2].map(|()| {
            let current = Issued::new(&hosts(&["localhost"]), Timestamp::now()).unwrap();
            Stored { current, previous: None }.data()
        });
        data.insert(KEY.into(), other[KEY].clone());
        assert!(Stored::read(&data).is_none());
        assert!(Stored::read(&Data::new()).is_none());
    }
}
