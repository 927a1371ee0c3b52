//! The rules of `vhd lint` about pre-provisioned images.

use crate::support::Project;
use crate::support::review::{copy_of_builtin, small_workspace};

const HELPERS: &str = r#"
write_file() { local path=$1; cat >"$path"; }
save() { printf '%s' "$2" >"$1"; }
timed() { shift; "$@"; }
enable_unit() { systemctl enable --now "$1"; }
"#;

/// `basePrep` stands on line 1, and `nodePrep` on line 2.
fn phases(base: &str, node: &str) -> Project {
    let text = format!(
        "basePrep() {{ {base}; }}\nnodePrep() {{ {node}; }}\nsource /opt/ours/helpers.sh\n"
    );
    small_workspace()
        .with_part("main.sh", r#"os = "ubuntu""#, &text)
        .with_part("helpers.sh", r#"os = "ubuntu""#, HELPERS)
}

#[track_caller]
fn assert_silent(project: &Project) {
    assert_eq!(
        project.findings(),
        [""; 0],
        "{}",
        project.read("parts/main.sh")
    );
}

#[test]
fn pis_secret_follows_a_secret_to_the_disk() {
    for base in [
        r#"echo "$TLS_BOOTSTRAP_TOKEN" >/etc/a"#,
        r#"echo "${KUBELET_CLIENT_CONTENT:-}" | base64 -d | tee /etc/a"#,
        r#"local copy="x $BOOTSTRAP_TOKEN"; timed label save /etc/a "$copy""#,
        r#"write_file /etc/a <<<"$PACKAGE_SAS_URL""#,
        r#"name=$(jq -r .node.name "$CONFIG"); save /etc/a "$name""#,
        r#"sed -i "s/NAME/$(hostname)/" /etc/a"#,
        r#"render | write_file /var/lib/kubelet/bootstrap-kubeconfig"#,
        r#"echo 'https://a.test/b?sv=1&sig=c' >/etc/a"#,
    ] {
        assert_eq!(
            phases(base, ":").findings(),
            ["pis-secret parts/main.sh:1"],
            "{base}"
        );
        assert_silent(&phases(":", base));
    }
    let document = phases("cat >/etc/a <<EOF\ntoken: ${BOOTSTRAP_TOKEN}\nEOF\n:", ":");
    assert_eq!(document.findings(), ["pis-secret parts/main.sh:1"]);
}

#[test]
fn pis_secret_allows_reads_markers_and_public_values() {
    for base in [
        r#"[ -n "$BOOTSTRAP_TOKEN" ] && touch /opt/azure/containers/base_prep.complete"#,
        r#"curl -H "Authorization: $ACCESS_TOKEN" "$URL" >/opt/bin/kubelet"#,
        r#"echo "$KUBE_CA_CRT $API_SERVER_NAME $SERVICE_CIDR" >/etc/kubernetes/certs/ca.crt"#,
        r#"echo "$TOKEN_FILE $ENABLE_TOKEN ${#BOOTSTRAP_TOKEN}" >/etc/a"#,
        r#"echo "$BOOTSTRAP_TOKEN" >/run/a; echo "$NODE_NAME" >&2; echo "$NODE_NAME""#,
        "rm -f /var/lib/kubelet/kubeconfig; grep server /var/lib/kubelet/kubeconfig >/etc/a",
        "cat >/etc/a <<'EOF'\n${BOOTSTRAP_TOKEN}\nEOF\n:",
    ] {
        assert_silent(&phases(base, ":"));
    }
}

#[test]
fn pis_secret_reads_powershell() {
    let findings = |phase: &str, body: &str| {
        let text = format!(
            "function {phase} {{ {body} }}\n\
             function Save-Text([string] $Path, [string] $Text) {{ [IO.File]::WriteAllText($Path, $Text) }}\n"
        );
        small_workspace()
            .with_part("main.ps1", r#"os = "windows""#, &text)
            .findings()
    };
    for body in [
        r#""token: $global:TLSBootstrapToken" | Out-File -FilePath c:\k\a"#,
        r"save-text -Text $Config.node.name -Path c:\k\a",
        r"$text = @{ token = $env:BOOTSTRAP_TOKEN } | ConvertTo-Json; Save-Text c:\k\a $text",
        r"Set-Content C:\k\config (Get-Settings)",
    ] {
        assert_eq!(
            findings("BasePrep", body),
            ["pis-secret parts/main.ps1:1"],
            "{body}"
        );
        assert_eq!(findings("NodePrep", body), [""; 0], "{body}");
    }
    let public = r"if ($env:BOOTSTRAP_TOKEN) { Save-Text c:\k\ca.crt $Config.cluster.ca }";
    assert_eq!(findings("BasePrep", public), [""; 0]);
}

#[test]
fn pis_state_finds_a_variable_that_a_baked_node_lacks() {
    let read = r#"echo "$CPU_KIND""#;
    assert_eq!(
        phases("CPU_KIND=$(uname -m)", read).findings(),
        ["pis-state parts/main.sh:2"]
    );
    assert_silent(&phases("local CPU_KIND=a", read));
    assert_silent(&phases("CPU_KIND=a", &format!("CPU_KIND=b; {read}")));
    assert_silent(&phases("CPU_KIND=${CPU_KIND:-a}", read));
    assert_silent(&phases(
        "for i in a b; do :; done",
        r#"for i in c; do echo "$i"; done"#,
    ));
    let only_declared = phases("CPU_KIND=a", read);
    only_declared.replace("parts/helpers.sh", "timed()", "CPU_KIND=\"\"\ntimed()");
    assert_eq!(only_declared.findings(), ["pis-state parts/main.sh:2"]);
    let set_before_both = phases("detect", read);
    set_before_both.replace(
        "parts/helpers.sh",
        "timed()",
        "detect() { CPU_KIND=a; }\ndetect\ntimed()",
    );
    assert_silent(&set_before_both);
}

#[test]
fn pis_early_service_finds_a_unit_that_would_start_unconfigured() {
    let configure = "save /etc/default/kubelet flags";
    for base in ["systemctl enable kubelet.service", "enable_unit kubelet"] {
        assert_eq!(
            phases(base, configure).findings(),
            ["pis-early-service parts/main.sh:1"]
        );
    }
    assert_silent(&phases("enable_unit containerd", configure));
    assert_silent(&phases("systemctl start kubelet", configure));
    assert_silent(&phases(":", &format!("{configure}; enable_unit kubelet")));
    let same = "write_file /etc/default/kubelet <<<flags";
    assert_silent(&phases(&format!("{same}; enable_unit kubelet"), same));
    let stale = phases(
        "write_file /etc/default/kubelet <<<old; enable_unit kubelet",
        same,
    );
    assert_eq!(stale.findings(), ["pis-early-service parts/main.sh:1"]);
    let waits = "[Unit]\nConditionPathExists=/etc/default/kubelet\n";
    assert_silent(&phases("enable_unit kubelet", configure).with_part(
        "kubelet.service",
        r#"os = "ubuntu""#,
        waits,
    ));
}

#[test]
fn pis_slow_node_finds_what_every_node_would_download() {
    for heavy in [
        "apt-get -y install socat",
        "timed pull ctr images pull a",
        r#"curl -o /tmp/k.tar.gz "$URL""#,
    ] {
        assert_eq!(
            phases(":", heavy).findings(),
            ["pis-slow-node parts/main.sh:2"],
            "{heavy}"
        );
        assert_silent(&phases(heavy, ":"));
    }
    for light in [
        r#"curl "https://$API_SERVER/healthz""#,
        "apt-get install /opt/cache/socat.deb; tar -xf /opt/cache/cni.tgz",
        r#"[ -f /opt/bin/kubelet ] || curl -o /tmp/k.tar.gz "$URL""#,
    ] {
        assert_silent(&phases(":", light));
    }
}

/// Builtin is clean because it is right, and not because the rules cannot follow it.
#[test]
fn the_rules_see_into_builtin() {
    let project = copy_of_builtin();
    let base = "parts/linux/node/lib/base_prep.sh";
    project.replace(
        base,
        "basePrep() {",
        "basePrep() {\n    write_credentials a",
    );
    project.replace(
        "parts/linux/node/provision.sh",
        "/lib/common.sh\"",
        "/lib/commons.sh\"",
    );
    let windows = "parts/windows/provision/base-prep.ps1";
    project.write(
        windows,
        project.read(windows) + "Write-Text 'C:/k/a' $env:BOOTSTRAP_TOKEN\n",
    );
    let found = project.findings().join("\n");
    for wanted in [
        "pis-secret parts/linux/node/",
        "missing-source parts/linux/node/provision.sh",
        "pis-secret parts/windows/",
    ] {
        assert!(found.contains(wanted), "no {wanted} in:\n{found}");
    }
}
