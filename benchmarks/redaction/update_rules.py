"""Refresh the vendors' key formats from a release of gitleaks.

python benchmarks/redaction/update_rules.py GITLEAKS_CHECKOUT/config/gitleaks.toml v8.30.1
"""

import argparse
import json
import re
import tomllib
from pathlib import Path

RULES = Path(__file__).parents[2] / "converters/spanloom/redaction/gitleaks/rules.json"
# These go by the name beside a value. spanloom.redaction.named does that for every vendor.
BY_NAME = re.compile(r"\[\\w\.-\]\{0,50\}\?")
# Found by spanloom's own patterns, which leave the text around the secret in place.
COVERED = {
    *("curl-auth-header", "curl-auth-user", "freemius-secret-key", "gitlab-session-cookie", "jwt"),
    *("kubernetes-secret-yaml", "nuget-config-password", "private-key", "sidekiq-sensitive-url"),
}
# Without gitleaks' own keyword test these match any commit hash, or any long number before a bar.
TOO_WIDE = {"sourcegraph-access-token", "facebook-access-token"}
# gitleaks wants a quote or a space after a key. In a message, a comma or a bracket is as likely.
ENDING = r"""(?:[\x60'"\s;]|\\[nr]|$)"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help="gitleaks.toml")
    parser.add_argument("version", help="the release that it comes from")
    args = parser.parse_args()
    rules = {
        rule["id"]: rule["regex"].removesuffix(ENDING)
        for rule in tomllib.loads(args.config.read_text())["rules"]
        if "regex" in rule and not BY_NAME.search(rule["regex"]) and rule["id"] not in COVERED | TOO_WIDE
    }
    document = {"source": "https://github.com/gitleaks/gitleaks", "version": args.version, "rules": rules}
    RULES.write_text(json.dumps(document, indent=1) + "\n")
    print(f"{len(rules)} rules")


if __name__ == "__main__":
    main()
