"""The ways in which secrets reach an agent, and the code that looks like them. § stands for a made-up secret."""

import json
import random
import string
from urllib.parse import quote

import pytest

from spanloom import Losses
from spanloom.redaction import Redactor

REDACTOR = Redactor()
RANDOM = random.Random(3)


def made_up(length, alphabet=string.ascii_letters + string.digits):
    return "".join(RANDOM.choices(alphabet, k=length))


def redact(text):
    return REDACTOR.text(text, Losses())


def lines(text):
    return [line.replace("⏎", "\n") for line in text.strip().splitlines()]


def numbered(text, gutter):
    return "\n".join(gutter.format(number) + line for number, line in enumerate(text.split("\n"), 9))


VIEWS = {
    "plain": lambda text: text,
    "in a message": lambda text: f"See\n{text}\nplease",
    "cat -n": lambda text: numbered(text, "{:6}\t"),
    "read tool": lambda text: numbered(text, "{:6}→"),
    "grep -n": lambda text: numbered(text, "conf/app.txt:{}:"),
    "diff": lambda text: numbered(text, "+"),
    "coloured diff": lambda text: "\n".join(f"\x1b[31m-{line}\x1b[m" for line in text.split("\n")),
    "CRLF": lambda text: text.replace("\n", "\r\n") + "\r\n",
    "URL": lambda text: "https://example.com/?q=" + quote(text, safe=""),
    "JSON": lambda text: json.dumps({"out": text}),
    "JSON in JSON": lambda text: json.dumps({"body": json.dumps([text])}),
    "cut JSON": lambda text: json.dumps({"body": json.dumps([text + "\nmore text"])})[:-8],
}
KEYS = lines(r"""
API_KEY=§
export OPENAI_KEY="§"
AZURE_OPENAI_API_KEY_2 = §
STRIPE_SECRET_KEY_LIVE=§
github_token=§
API_KEY_SENDGRID=§
S3_SECRET=§
PROJECT_TOKEN=§
use token § for it
API key: §
**API key:** `§`
my api key is §
Here is the access token:⏎⏎§
AWS Secret Access Key [None]: §
aws configure set aws_secret_access_key §
api_key: str = "§"
api_key: Optional[str] = Field(default="§")
api_key = SecretStr("§")
API_KEY = (⏎    "§"⏎)
os.environ["AZURE_API_KEY"] = "§"
os.getenv("API_KEY", "§")
const apiKey: string | undefined = '§';
const token = process.env.TOKEN || '§';
apiKey := "§"
var clientSecret string = `§`
const API_KEY: &'static str = "§";
let token = String::from("§");
'api_key' => '§',
:access_token => "§"
$env:API_TOKEN = "§"
api_key <- "§"
char api_key[] = "§";
#define API_KEY "§"
Dim apiKey As String = "§"
NSString *apiKey = @"§";
client.setApiKey("§");
.bearerToken("§")
define('AUTH_KEY', '§');
headers.set("X-Api-Key", "§")
headers["Authorization"] = "Basic §"
API_KEY ?= §
cli --api-key § --verbose
cli --token=§
["--api-key", "§"]
set -x API_TOKEN §
ENV API_KEY §
ARG NPM_TOKEN=§
//registry.example.com/:_authToken=§
curl -H 'x-api-key: §' https://example.com
curl -H "Authorization: Token §" https://example.com
curl -H "PRIVATE-TOKEN: §"
curl -u §: https://example.com
Cookie: theme=dark; sid=§
Ocp-Apim-Subscription-Key: §
https://example.com/a?key=§&b=1
https://example.com/a?sv=1&sig=§
https://§@example.com/a.git
AccountName=a;AccountKey=§;EndpointSuffix=b
client_secret: >-⏎  §
api_key:⏎  §
- name: API_KEY⏎  value: §
- value: "§"⏎  name: API_KEY
{"name": "API_KEY", "value": "§"}
{"value": "§", "name": "API_KEY"}
{"Name": "/app/api_key", "Type": "SecureString", "Value": "§"}
{"key":"http.request.header.x-api-key","value":{"arrayValue":{"values":[{"stringValue":"§"}]}}}
{"key": "api_key", "value": {"stringValue": "§"}}
{⏎ "key": "api_key",⏎ "value": {⏎  "stringValue": "§"⏎ }⏎}
key: "api_key" value { string_value: "§" }
{"id_token": "§"}
{"api_keys": ["§", "§"]}
{"api\u005fkey": "§"}
{"auths": {"r": {"auth": "§"}}}
{'refresh_token': '§'}
'{\'api_key\': \'§\'}'
{&quot;api_key&quot;: &quot;§&quot;}
<apiKey>§</apiKey>
<add key="ApiKey" value="§"/>
<string name="maps_api_key">§</string>
<key>API_KEY</key>⏎<string>§</string>
variable "api_token" {⏎  type = string⏎  default = "§"⏎}
| API_KEY | § |
api_key: &shared §
api_key = '''⏎§⏎'''
api_key = <<EOF⏎§⏎EOF
api_key: Annotated[str, Field(min_length=1)] = "§"
public string ApiKey { get; set; } = "§";
std::string api_key{"§"};
gh secret set MY_TOKEN --body §
here is my key §
{"name": "API_KEY", "secret": true, "value": "§"}
""")
PASSWORDS = lines(r"""
password: §
DB_PASSWORD=§
CACHE_PASSWORD=§
GPG_PASSPHRASE=§
PGPASSWORD=§ psql
DB_PASS='§'
password = §
password = "§"
spring.datasource.password=§
JWT_SECRET=§
{"password": "§"}
{"user": {"newPassword": "§"}}
connect(host="h", passwd='§')
Server=db;User Id=sa;Password=§;Encrypt=true
host=db password=§ dbname=app
<password>§</password>
- name: DB_PASSWORD⏎  value: §
ENV DB_PASSWORD §
cli --password §
mysql -u root -p§ app
sshpass -p '§' ssh host
docker login -u me -p § registry
redis-cli -h cache -a §
curl -s -u admin:§ https://example.com
postgres://app:§@db.example.com/x
redis://:§@cache:6379
app:§@tcp(db:3306)/x
CREATE USER a IDENTIFIED BY '§';
ALTER USER a WITH PASSWORD '§';
machine example.com login me password §
requests.get(url, auth=("me", "§"))
my password is "§"
values(password: "§", host: "db")
echo § | docker login --password-stdin
htpasswd -b users me §
apiVersion: v1⏎data:⏎  db: §⏎kind: Secret⏎metadata:⏎  name: app
{"apiVersion": "v1", "kind": "Secret", "data": {"db": "§"}}
source.setPassword("§");
os.environ.get("DB_PASSWORD", "§")
""")
ORDINARY = lines(r"""
const token = localStorage.getItem('jwt');
secret = base64.b64decode(raw)
async fn run(token: CancellationToken) {}
new OpenAI({ apiKey: config.openaiApiKey });
api_key = os.environ.get('X')
api_key = settings.OPENAI_API_KEY_V2
token = oauth2AccessToken
token: OAuth2PasswordBearerToken
password: string;
password: Optional[str] = None
password: SecretStr
def login(user, password=None):
login(user=user, password=password)
self.password = password
password = getpass("Password: ")
password = input("Password: ") or "".join(parts)
print("password: " + password + " and")
if password1 != password2:
password = form.cleaned_data["password1"]
password = await hash(raw)
let password = args.password.clone();
<input type="password" name="password" placeholder="Password">
{"password": {"type": "string", "description": "The password of the user"}}
{"required": ["password", "username"], "token": null, "max_tokens": 100000}
{"password": "Password must have 8 characters"}
{"key": "3f2b8c1e-9d4a-4b7e-8f21-6a5c0d9e7b13", "cache_key": "9f86d081884c7d659a2feaa0c55ad015"}
PASSWORD_FIELD = "password"
API_KEY=${API_KEY}
API_KEY=$OPENAI_API_KEY
TOKEN=$(cat token.txt)
token: ${{ secrets.GITHUB_TOKEN }}
password: "{{ vault_db_password }}"
password: <your password>
password: ********
api_key = "your-api-key-here"
OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx
Authorization: Bearer $TOKEN
headers = {"Authorization": f"Bearer {token}"}
- name: USER⏎  value: admin⏎- name: DB_PASSWORD⏎  valueFrom: {}
{"role": "tool", "name": "reset_password", "content": "Done"}
kind: Secret⏎---⏎kind: ConfigMap⏎data:⏎  mode: fast
this.s.bypassDocumentValidation = true;
copy(webhook_secret=webhook_secret or self.webhook_secret)
get_bytes(secret=raw).decode()
const password = utils$1.getSafeProp(auth, 'password') || '';
exports.MD5Password = MD5Password;
Strings for `password` or `salt`, and a library identified by 'name'.
x = password⏎value = b64encode
def connect(password: str, host="localhost"):
def unlock(self, pwd):⏎    '''Unlocks.'''
exports.LONG_PASSWORD = 0x00000001;
password2: options.password2 ?? other,
password = _auth$split2[1];
secretName: tls-cert-2024
PASSWORD_FILE=/run/secrets/db
PWD=/home/me/app2
The password is incorrect, and the token is expired.
Reset your password: click the link below.
Use --password to set it.
tests pass: 1234
git clone git@github.com:psf/requests.git
scp a deploy@host.example.com:/srv
npm i next@14.0.0-canary.beta
x = 1⏎@pytest.mark.slow
postgres://user:${DB_PASSWORD}@db.example.com:5432/app
http://localhost:3000/@scope/name
https://example.com/sk-hynix-reports-q3-2024-results
docker run -u 1000:1000 -p 8080:80 app
ts 1764550800000 and 1764550800000000000 at 2026-01-02T10:00:00+05:30
offset +1234.567890 on 192.168.100.1234, order 123-456-7890
DE89 3704 0044 0532 0130 01 has the wrong check digits
""")


@pytest.mark.parametrize(
    ("templates", "secrets"),
    [
        (KEYS, [made_up(40), made_up(32, "0123456789abcdef"), made_up(20) + "-_" + made_up(9)]),
        (PASSWORDS, ["hunter2", "Tr0ub4dor!x", "swordfish", made_up(24)]),
    ],
    ids=["keys", "passwords"],
)
@pytest.mark.parametrize("view", VIEWS)
def test_secrets_go_however_they_are_shown(view, templates, secrets):
    shown = [(secret, VIEWS[view](template.replace("§", secret))) for template in templates for secret in secrets]
    assert [text for secret, text in shown if secret[:6] in redact(text) or secret[-6:] in redact(text)] == []


def test_nothing_but_the_secret_goes():
    secret = made_up(40)
    changed = {template: redact(template.replace("§", secret)) for template in KEYS + PASSWORDS}
    for kind in ("api_key", "token", "password"):
        changed = {template: text.replace(f"[REDACTED:{kind}]", "§") for template, text in changed.items()}
    assert [text for template, text in changed.items() if text != template] == []


@pytest.mark.parametrize("view", VIEWS)
def test_code_and_placeholders_stay(view):
    assert [redact(text) for text in map(VIEWS[view], ORDINARY) if redact(text) != text] == []


@pytest.mark.parametrize(
    "secret", ["x!9(a-Qz#4$k", 'a\\"b1cdef', "correct horse battery staple", "p@ss;w0rd&x=1", "1234"]
)
@pytest.mark.parametrize("template", ['SECRET_KEY = "§"', '{"password": "§"}'])
def test_a_quoted_password_goes_whole(template, secret):
    assert redact(template.replace("§", secret)).replace("api_key", "password") == template.replace(
        "§", "[REDACTED:password]"
    )


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("kind", ["RSA PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"])
def test_private_keys_go_whole_or_cut(view, kind):
    body = [made_up(64), made_up(30) + "/+" + made_up(32), made_up(64)]
    block = [f"-----BEGIN {kind}-----", "Proc-Type: 4,ENCRYPTED", "", *body, f"-----END {kind}-----"]
    for text in ("\n".join(block), "\n".join(block[:-1]), "\n".join(block[3:]), json.dumps(block)):
        redacted = redact(VIEWS[view](text))
        assert not any(line[:12] in redacted or line[-12:] in redacted for line in body)


@pytest.mark.parametrize(
    "secret",
    [
        "AQ.Ab8RN6" + made_up(44),
        "glrt-" + made_up(40),
        f"ghs_1234567_eyJ{made_up(33)}.eyJ{made_up(160)}.{made_up(86)}",
        "ABSK" + made_up(128) + "=",
        "lin_api_" + made_up(40),
        "dop_v1_" + made_up(64, "0123456789abcdef"),
        "shpat_" + made_up(32, "0123456789abcdef"),
        "lsv2_pt_" + made_up(43),
        "123456789:AA" + made_up(33),
    ],
    ids=lambda secret: secret[:5],
)
def test_vendors_formats_need_no_name(secret):
    for template in ("(§),", "\x1b[32m§\x1b[0m", "q=a%3D§%26b"):
        assert redact(template.replace("§", secret)).replace("api_key", "token") == template.replace(
            "§", "[REDACTED:token]"
        )


def test_colour_inside_a_match_hides_nothing():
    text = "api_\x1b[01;31m\x1b[Kkey\x1b[m\x1b[K: \x1b[32m§\x1b[0m"
    assert redact(text.replace("§", made_up(32))) == text.replace("§", "[REDACTED:api_key]")


@pytest.mark.parametrize(
    ("kind", "template", "number"),
    [
        *[("phone", "Ring § 3 times.", each) for each in ("+31 6 12345678", "+44 (0)20 7946 0958", "(415) 555-2671")],
        *[("phone", "tel:§", each) for each in ("+14155552671", "415-555-2671", "020 7946 0958")],
        ("phone", '{"phone_number": "§"}', "4155552671"),
        *[("iban", "To § EUR 10.", each) for each in ("DE89 3704 0044 0532 0130 00", "NL91ABNA0417164300")],
        ("iban", "§ §", "BE68 5390 0754 7034"),
        ("iban", "§", "nl91abna0417164300"),
    ],
)
def test_valid_numbers_go(kind, template, number):
    assert redact(template.replace("§", number)) == template.replace("§", f"[REDACTED:{kind}]")
