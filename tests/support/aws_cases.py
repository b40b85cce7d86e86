"""AWS settings, and where each must lead. `support.aws` says how a case is run and how its outcome is written."""
import dataclasses

REFUSED = "refused"
AMAZON = "s3.eu-west-1.amazonaws.com"
AMAZON_STS = "sts.eu-west-1.amazonaws.com"


@dataclasses.dataclass
class Case:
    outcome: str
    config: str = ""
    credentials: str = ""
    env: dict = dataclasses.field(default_factory=dict)
    botocore: str = None  # its outcome, where that is another
    says: str = ""  # part of the message of a refusal


def refused(says, *arguments, **options):
    return Case(REFUSED, *arguments, says=says, **options)


def keys(name, indent=""):
    return f"{indent}aws_access_key_id = {name}\n{indent}aws_secret_access_key = hush\n"


ENV = {"AWS_ACCESS_KEY_ID": "ENV", "AWS_SECRET_ACCESS_KEY": "hush"}
WEB_ENV = {"AWS_WEB_IDENTITY_TOKEN_FILE": "@FOLDER/token", "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/r"}
WEB = "web_identity_token_file = @FOLDER/token\nrole_arn = arn:aws:iam::123456789012:role/r\n"
P = {"AWS_PROFILE": "p"}
MY_P = {"AWS_PROFILE": "my p"}
OWN = "endpoint_url = @URL/own\n" + keys("KEY")
SERVICES = "[services s]\ns3 =\n  endpoint_url = @URL/s3\nsts =\n  endpoint_url = @URL/sts\n"
BOTH = "[default]\nendpoint_url = @URL/own\nservices = s\n"
ALL = {"AWS_ENDPOINT_URL": "@URL/all"}
EACH = {**ALL, "AWS_ENDPOINT_URL_S3": "@URL/var-s3", "AWS_ENDPOINT_URL_STS": "@URL/var-sts"}
IGNORE = "ignore_configured_endpoint_urls = True\n"

PRECEDENCE = {
    "nothing named": Case(AMAZON, env=ENV),
    "nothing named, for STS": Case(AMAZON_STS, env=WEB_ENV),
    "service's variable": Case("var-sts, var-s3 WEB", BOTH + WEB + SERVICES, env=EACH),
    "general variable": Case("all, all WEB", BOTH + WEB + SERVICES, env=ALL),
    "empty variable": Case("s3 ENV", BOTH + SERVICES, env={**ENV, "AWS_ENDPOINT_URL_S3": "", "AWS_ENDPOINT_URL": ""}),
    "services": Case("s3 KEY", "[default]\nservices = s\n" + keys("KEY") + SERVICES),
    "services before the profile": Case("sts, s3 WEB", SERVICES + BOTH + WEB),
    "services with the environment's keys": Case("s3 ENV", BOTH + SERVICES, env=ENV),
    "services with the environment's token": Case("sts, s3 WEB", BOTH + SERVICES, env=WEB_ENV),
    "services of another service": Case("own ENV", BOTH + "[services s]\nsqs =\n  endpoint_url = @URL/sqs\n", env=ENV),
    "services for S3 alone": Case(AMAZON_STS, "[default]\nservices = s\n[services s]\ns3 =\n  endpoint_url = @URL/s3\n", env=WEB_ENV),
    "services that no profile names": Case(AMAZON, "[default]\n" + SERVICES, env=ENV),
    "services named in the credentials": Case("s3 KEY", SERVICES, "[default]\nservices = s\n" + keys("KEY")),
    "profile": Case("own, own WEB", "[default]\nendpoint_url = @URL/own/\n" + WEB),
    "profile with the environment's keys": Case("own ENV", "[profile p]\n" + OWN, env={**ENV, **P}),
    "profile with the environment's token": Case("own, own WEB", "[default]\nendpoint_url = @URL/own\n", env=WEB_ENV),
    "profile's token with the environment's role": Case(
        "all, all WEB", "[default]\nweb_identity_token_file = @FOLDER/token\n", env={**ALL, "AWS_ROLE_ARN": WEB_ENV["AWS_ROLE_ARN"]}),
    "profile's session name": Case("all as ours, all WEB", "[default]\nrole_session_name = ours\n" + WEB, env=ALL),
    "profile's region with the environment's keys": Case(
        "s3.cn-north-1.amazonaws.com.cn", "[default]\nregion = cn-north-1\n", env={**ENV, "AWS_DEFAULT_REGION": None}),
    "profile of the older variable": Case("own ENV", "[profile p]\n" + OWN, env={**ENV, "AWS_DEFAULT_PROFILE": "p"}),
    "profile inherits nothing from the default": Case(AMAZON, "[default]\n" + OWN + "[profile p]\n", env={**ENV, **P}),
    "credentials before the config": Case("other FILE", "[default]\n" + OWN, "[default]\nendpoint_url = @URL/other\n" + keys("FILE")),
    "ignored by the profile": Case(AMAZON, BOTH + IGNORE + SERVICES, env={**ENV, **EACH}),
    "ignored for STS": Case(AMAZON_STS, BOTH + IGNORE + WEB + SERVICES, env=EACH),
    "ignored by the variable": Case(AMAZON, BOTH, env={**ENV, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"}),
    "heeded by the variable": Case("s3 ENV", BOTH + IGNORE + SERVICES, env={**ENV, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false"}),
    "missing services that are not needed": Case("all ENV", BOTH, env={**ENV, **ALL}),
}

KEYS = {
    "nested under another service": Case("own KEY", "[default]\n" + OWN + "sqs =\n  endpoint_url = @URL/sqs\n" + keys("SQS", "  ")),
    "only nested": Case("own FILE", "[default]\nendpoint_url = @URL/own\n", "[default]\n" + keys("FILE") + "sqs =\n\taws_session_token = SQS\n"),
    "token of the other file": Case("own FILE", "[default]\naws_session_token = STALE\n" + OWN, "[default]\n" + keys("FILE")),
    "token of the same file": Case("own KEY TOKEN", "[default]\naws_session_token = TOKEN\n" + OWN),
    "process before the config's keys": Case("own RUN", "[default]\ncredential_process = cat @FOLDER/issued\n" + OWN),
    "credentials before a process": Case("own FILE", "[default]\ncredential_process = false\n" + OWN, "[default]\n" + keys("FILE")),
    "process on two lines": Case("own RUN", "[default]\ncredential_process = cat\n  @FOLDER/issued\n" + OWN),
    "process with quoted marks": Case("own RUN", "[default]\ncredential_process = sh -c 'true ; cat @FOLDER/issued # x'\n" + OWN),
    "profile before the environment's token": Case("own KEY", "[default]\n" + OWN, env=WEB_ENV, botocore="own, own WEB"),
    "marks within a key": Case("own KEY #a;b#c", "[default]\naws_session_token = #a;b#c\n" + OWN),
    "continued key": refused("line break", "[default]\n" + OWN + "  more\n", botocore="own KEY with a wrong signature"),
}

SYNTAX = {
    "double quotes": Case("own KEY", '[profile "my p"]\n' + OWN, env=MY_P),
    "single quotes": Case("own FILE", "[profile 'my p']\n" + OWN, "[my p]\n" + keys("FILE"), MY_P),
    "backslash": Case("own KEY", "[profile my\\ p]\n" + OWN, env=MY_P),
    "quote within quotes": Case("own KEY", '[profile "a\\"b\\c"\'"\']\n' + OWN, env={"AWS_PROFILE": 'a"b\\c"'}),
    "brackets in a name": Case("own KEY", "[profile p[1]]\n" + OWN, env={"AWS_PROFILE": "p[1]"}),
    "blanks around a name": Case("own KEY", "[profile \t p\t ]\n" + OWN, env=P),
    "quoted services": Case("s3 ENV", "[default]\nservices = my s\n" + SERVICES.replace(" s]", '\t"my s" ]'), env=ENV),
    "profile default": Case("own KEY", "[profile default]\n" + OWN),
    "default after profile default": Case("own KEY", "[profile default]\naws_session_token = STALE\n[default]\n" + OWN),
    "profile default after default": Case("own KEY", "[default]\naws_session_token = STALE\n[profile default]\n" + OWN),
    "DEFAULT": Case("own KEY", "[profile p]\n" + keys("KEY") + "[DEFAULT]\nendpoint_url = @URL/own\n" + keys("OTHER"), env=P),
    "case of a profile": Case("own KEY", "[profile p]\n" + OWN + "[profile P]\n" + keys("OTHER"), env=P),
    "case of a setting": Case("s3 ENV", "[default]\nSERVICES = s\n" + SERVICES.replace("s3 =", "S3 ="), env=ENV),
    "colons": Case("own KEY", "[default]\n" + OWN.replace(" = ", ": ")),
    "CRLF": Case("sts, s3 WEB", (BOTH + WEB + SERVICES).replace("\n", "\r\n")),
    "CR": Case("s3 ENV", (BOTH + SERVICES).replace("\n", "\r"), env=ENV),
    "no last line break": Case("own KEY", "[default]\n" + OWN.strip()),
    "all indented": Case("s3 ENV", "  " + (BOTH + SERVICES).replace("\n", "\n  "), env=ENV),
    "comment lines": Case("s3 ENV", "; a\n" + BOTH + "  # b\n" + SERVICES.replace("s3 =\n", "s3 =\n\n# c\n  ;endpoint_url = x\n"), env=ENV),
    "comments after sections": Case("s3 ENV", (BOTH + SERVICES).replace("t]", "t] # a").replace("s]", "s];b"), env=ENV),
}

# AWS's reference is silent on these. What botocore does with them is not what their writer meant.
LENIENT = {
    "comment after a key": Case("own KEY", "[default]\n" + OWN.replace("hush", "hush # it's old"), botocore="own KEY with a wrong signature"),
    "comment after a token": Case("own KEY T", "[default]\naws_session_token = T\t; old\n" + OWN, botocore="own KEY T\t; old"),
    "comments in services": Case("s3 ENV", BOTH + SERVICES.replace("\n", " # a\n"), env=ENV, botocore=REFUSED),
    "brackets in a comment": Case("own ENV", "[default] # not [p]\n" + OWN, env=ENV, botocore=AMAZON),
    "blanks around default": Case("own ENV", "[ default ]\n" + OWN, env=ENV, botocore=AMAZON),
    "name with no quotes": Case("own FILE", "[profile my p]\n" + OWN, "[my p]\n" + keys("FILE"), MY_P, botocore=AMAZON),
    "apostrophe": Case("own KEY", "[profile o'p]\n" + OWN, env={"AWS_PROFILE": "o'p"}, botocore=REFUSED),
    "case of a nested setting": Case("s3 ENV", BOTH + SERVICES.replace("endpoint", "ENDPOINT"), env=ENV, botocore="own ENV"),
    "byte order mark": Case("own KEY", "\ufeff[default]\n" + OWN, botocore=REFUSED),
}

UNCLEAR = {
    "missing services": refused("config: it has no settings in [services s]", BOTH, env=ENV),
    "missing services, for STS": refused("[services s]", BOTH + WEB, env={"AWS_ENDPOINT_URL_S3": "@URL/s3"}),
    "empty services": refused("[services s]", BOTH + "[services s]\n", env=ENV),
    "unnamed services": refused("[services ]", "[default]\nservices =\n" + SERVICES, env=ENV),
    "services in the credentials": refused("[services s]", BOTH, SERVICES, ENV),
    "continued services": refused("[services s", BOTH + keys("KEY", "  ") + SERVICES, env=ENV),
    "service with a value": refused("config: s3 in [services s]", BOTH + "[services s]\ns3 = @URL/s3\n", env=ENV),
    "service with no indent": refused("config: s3 in [services s]", BOTH + SERVICES.partition("sts")[0].replace("  ", ""), env=ENV),
    "missing profile": refused("AWS_PROFILE is p", "[Profile p]\n" + OWN, env={**ENV, **P}),
    "no section": refused("config: line 1", OWN, env=ENV),
    "open section": refused("config: line 1", "[default\n" + OWN, env=ENV),
    "no setting": refused("config: line 5", ("[default]\n" + OWN + "hush\n").replace("\n", "\r\n"), env=ENV),
    "no name": refused("credentials: line 2", "", "[default]\n= hush\n", WEB_ENV),
    "no nested setting": refused("config: line 3", "[default]\nendpoint_url =\n  @URL/own\n", env=ENV),
    "section twice": refused("config: line 5", "[default]\n" + OWN + "[default]\n", env=ENV),
    "setting twice": refused("config: line 5", "[default]\n" + OWN + "Endpoint_URL =\n", env=ENV),
    "UTF-16": refused("config: it is not UTF-8", "\0".join("[default]\n" + OWN), env=ENV, botocore=AMAZON),
    "no scheme": refused("config: endpoint_url", "[default]\nendpoint_url = 127.0.0.1:1\n", env=ENV),
    "no host": refused("AWS_ENDPOINT_URL_STS is no", env={**WEB_ENV, **ALL, "AWS_ENDPOINT_URL_STS": "http://"}),
    "quoted endpoint": refused("credentials: endpoint_url", "", '[default]\nendpoint_url = "@URL/own"\n', ENV),
    "continued endpoint": refused("config: endpoint_url", "[default]\nendpoint_url = @URL/own\n" + keys("KEY", "  "), env=ENV),
    "continued region": refused("config", "[default]\nregion = eu-west-1\n" + keys("KEY", "  "), env={**ENV, "AWS_DEFAULT_REGION": None}),
    "no-break space": refused("config: line 2", "[default]\n\xa0" + OWN, env=ENV, botocore="own ENV"),
}

# botocore overlooks these endpoints, and sends the keys to Amazon.
MISPLACED = {name: refused(says, config, credentials, {**ENV, **env}, botocore=AMAZON) for name, says, config, credentials, env in [
    ("nested in the profile", "config: endpoint_url under s3", "[default]\ns3 =\n  endpoint_url = @URL/s3\n", "", {}),
    ("under no service", "config: endpoint_url in [services s]", "[default]\nservices = s\n[services s]\n" + OWN, "", {}),
    ("indented", "config: an indented", "[default]\noutput = json\n  endpoint_url = @URL/own\n", "", {}),
    ("after a section", "config: line 1", "[default] endpoint_url = @URL/own\n", "", {}),
    ("config without the word profile", "config: [p]", "[p]\n" + OWN, "[p]\n", P),
    ("credentials with the word profile", "credentials: [profile p]", "[profile p]\n", "[profile p]\n" + OWN, P),
    ("Default", "config: [Default]", "[Default]\nservices = s\n" + SERVICES, "", {}),
    ("replaced default", "config: [profile default]", "[profile default]\n" + OWN + "[default]\n", "", {}),
    ("missing config", "typo: AWS_CONFIG_FILE names it", "", "", {"AWS_CONFIG_FILE": "@FOLDER/typo"}),
]}
