//! What a guest is told about the network.

use super::Network;
use crate::workspace::network::Kept;
use std::collections::BTreeMap;

impl Network {
    /// The guest has today's sources beside those of a snapshot or a kept folder.
    pub fn adds_today(&self) -> bool {
        self.needs_today && (self.kept_in.is_some() || self.apt_snapshot.is_some())
    }

    /// The proxy as variables of each step, so that no file on the image has to name it.
    /// A local guest has the `gateway`, and the host deals with the company's proxy.
    pub fn guest_variables(&self, gateway: Option<String>) -> BTreeMap<String, String> {
        let mut direct = vec!["localhost", "127.0.0.1"];
        if gateway.is_none() {
            direct.extend(["169.254.169.254", "168.63.129.16"]);
            direct.extend(self.no_proxy.iter().map(String::as_str));
        }
        let Some(proxy) = gateway.or_else(|| self.proxy.clone()) else {
            return BTreeMap::new();
        };
        [
            ("http_proxy", proxy.clone()),
            ("https_proxy", proxy),
            ("no_proxy", direct.join(",")),
        ]
        .into_iter()
        .flat_map(|(name, value)| [(name.to_uppercase(), value.clone()), (name.into(), value)])
        .collect()
    }

    /// What `vhdbuilder/components/network.sh` reads, by name. The gateway sends a local
    /// guest's plain HTTP to the mirrors by itself.
    pub(in crate::plan) fn guest_files(&self, has_gateway: bool) -> Vec<(String, String)> {
        let line = |(from, to): (&String, &String)| {
            from.contains("://").then(|| format!("{from}\t{to}\n"))
        };
        let needed = self.replacements().into_iter();
        let needed = needed.filter(|(from, _)| !(has_gateway && from.starts_with("http:")));
        let kept = self
            .mirrors
            .iter()
            .filter(|_| self.keep.contains(&Kept::Mirrors));
        let keeps_cas = self.keep.contains(&Kept::CaCertificates);
        let adds_today = self.adds_today();
        let routes = [
            ("via\n", self.kept_in.is_some() || self.keep_in.is_some()),
            ("today\n", adds_today),
            ("gateway\n", adds_today && has_gateway),
        ];
        let routes = routes.into_iter().filter(|(_, is_used)| *is_used);
        let todays = self.mirrors.iter().filter(|_| adds_today);
        let lists: [(&str, String); 6] = [
            ("routes", routes.map(|(name, _)| name).collect()),
            ("todays-mirrors.tsv", todays.filter_map(line).collect()),
            ("mirrors.tsv", needed.filter_map(line).collect()),
            ("kept-mirrors.tsv", kept.filter_map(line).collect()),
            (
                "snapshot-sources",
                self.pinned_sources
                    .keys()
                    .map(|from| format!("{from}\n"))
                    .collect(),
            ),
            (
                "keep",
                if keeps_cas { "ca_certificates\n" } else { "" }.to_owned(),
            ),
        ];
        let lists = lists.map(|(name, text)| (name.to_owned(), text));
        let certificates = self.ca_certificates.iter().enumerate();
        let certificates =
            certificates.map(|(index, pem)| (format!("ca/{index}.crt"), pem.clone()));
        certificates
            .chain(lists)
            .filter(|(_, text)| !text.is_empty())
            .collect()
    }
}
