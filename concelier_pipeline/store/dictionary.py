# ruff: noqa: E501
"""Text that most stored values have in common. Zstandard points into it, where it would otherwise spell it out each time.

Stored values can be read only with these very bytes, so they must never change, even when the shapes that they echo do.
A dictionary trained on each store's own records is a fifth better, but every value would then depend on that store.
"""

_PROSE = (
    " Cross-site Scripting (XSS) Cross-Site Request Forgery (CSRF) Server-Side Request Forgery (SSRF) SQL injection"
    " Improper Neutralization of Special Elements used in Improper Input Validation Improper Access Control Path Traversal"
    " Exposure of Sensitive Information to an Unauthorized Actor Uncontrolled Resource Consumption Prototype Pollution"
    " Deserialization of Untrusted Data Regular Expression Denial of Service Missing Authorization out-of-bounds read"
    " heap-based buffer overflow use-after-free NULL pointer dereference memory corruption infinite loop race condition"
    " In the Linux kernel, the following vulnerability has been resolved: An issue was discovered in A flaw was found in"
    " allows remote attackers to execute arbitrary code via a crafted request to cause a denial of service (DoS) by"
    " an unauthenticated attacker could exploit this vulnerability to obtain sensitive information or bypass authentication"
    " remote authenticated users with administrator privileges can inject arbitrary web script or HTML into the parameter"
    " which may lead to remote code execution or privilege escalation. It is possible for a malicious user with permission"
    " does not properly validate user-supplied input, resulting in information disclosure when the application is using"
    " the default configuration of the affected versions of this package are vulnerable to specially crafted files that"
    " This issue affects all versions prior to version and earlier, through and including. This has been fixed in version"
    " Users are advised to upgrade to the latest release. There are no known workarounds for this vulnerability."
    " security update directory function component implementation certificate password token session access to the server"
    " because However, should would without before after other only also any JavaScript command attribute endpoint header"
    " content response service client library plugin module process system value following example available through"
    " If you have any questions or comments about this advisory, open an issue in the repository or email us at security@"
    r"\n\n### Summary\n\n\n\n### Details\n\n\n\n### PoC\n\n```\n\n### Impact\n\n### Patches\n\n### Workarounds\n\n### References\n\n"
    "\n\n### Summary\n\n### Details\n\n### PoC\n\n```\n\n### Impact\n\n### Patches\n\n### Workarounds\n\n### References\n\n"
    " http://www.openwall.com/lists/oss-security/20 https://lists.apache.org/thread.html/ https://www.debian.org/security/"
    " https://lists.debian.org/debian-lts-announce/20 https://lists.fedoraproject.org/archives/list/package-announce@lists.fedoraproject.org/message/"
    " https://security.netapp.com/advisory/ntap-20 https://security.gentoo.org/glsa/20 https://www.oracle.com/security-alerts/cpu"
    " http://lists.opensuse.org/opensuse-security-announce/20 https://web.archive.org/web/20 http://www.securityfocus.com/bid/"
    " https://bugzilla.redhat.com/show_bug.cgi?id= https://access.redhat.com/errata/RHSA-20 https://access.redhat.com/security/cve/CVE-20"
    " https://git.kernel.org/stable/c/ https://www.cve.org/CVERecord?id=CVE-20 https://rustsec.org/advisories/RUSTSEC-20 https://crates.io/crates/"
    " https://pkg.go.dev/vuln/GO-20 https://github.com/pypa/advisory-database/tree/main/vulns/ https://www.npmjs.com/package/"
    " https://github.com/advisories/GHSA- /security/advisories/GHSA- /releases/tag/v /blob/master/ /issues/ /pull/ /commit/"
    " pkg:maven/org.apache. pkg:npm/ pkg:pypi/ pkg:composer/ pkg:golang/github.com/ pkg:cargo/ pkg:gem/ pkg:nuget/ pkg:rpm/ pkg:deb/"
    " CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:H/VI:H/VA:H/SC:N/SI:N/SA:N AV:N/AC:M/Au:N/C:P/I:P/A:P"
    " CVSS:3.0/AV:N/AC:L/PR:L/UI:R/S:C/C:L/I:L/A:N CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:N/A:H"
)

_UPSTREAM = (
    '{"configurations":[{"nodes":[{"cpeMatch":[{"criteria":"cpe:2.3:a::*:*:*:*:*:*:*:*","matchCriteriaId":"","versionEndExcluding":"","versionEndIncluding":"","versionStartIncluding":"","vulnerable":true}],"negate":false,"operator":"OR"}]}],"cveTags":[],"descriptions":[{"lang":"en","value":""},{"lang":"es","value":""}],"id":"CVE-20","lastModified":"20",'
    '"metrics":{"cvssMetricV2":[{"acInsufInfo":false,"baseSeverity":"MEDIUM","cvssData":{"accessComplexity":"LOW","accessVector":"NETWORK","authentication":"NONE","availabilityImpact":"PARTIAL","baseScore":5.0,"confidentialityImpact":"PARTIAL","integrityImpact":"PARTIAL","vectorString":"","version":"2.0"},"obtainAllPrivilege":false,"obtainOtherPrivilege":false,"obtainUserPrivilege":false,"userInteractionRequired":false}],'
    '"cvssMetricV31":[{"cvssData":{},"exploitabilityScore":3.9,"impactScore":5.9,"source":"nvd@nist.gov","type":"Primary"}]},"references":[{"source":"cve@mitre.org","tags":["Exploit","Issue Tracking","Patch","Mailing List","Vendor Advisory","Third Party Advisory"],"url":"https://"}],"sourceIdentifier":"security-advisories@github.com","vulnStatus":"Modified","weaknesses":[{"description":[{"lang":"en","value":"CWE-"}],"type":"Secondary"}]}'
    '{"containers":{"adp":[{"metrics":[{"other":{"content":{"id":"CVE-20","options":[{"Exploitation":"none"},{"Automatable":"no"},{"Technical Impact":"partial"}],"role":"CISA Coordinator","timestamp":"20","version":"2.0.3"},"type":"ssvc"}}],"providerMetadata":{"dateUpdated":"20","orgId":"134c704f-9b21-4f2e-91b3-4a467353bcc0","shortName":"CISA-ADP"},"title":"CISA ADP Vulnrichment"},'
    '{"providerMetadata":{"orgId":"af854a3a-2127-422b-91ae-364da2661108","shortName":"CVE"},"references":[{"name":"","tags":["x_refsource_MISC","x_refsource_CONFIRM","vendor-advisory","x_transferred"],"url":"https://"}],"title":"CVE Program Container"}],'
    '"cna":{"affected":[{"cpes":[],"defaultStatus":"unaffected","product":"n/a","vendor":"n/a","versions":[{"lessThan":"","lessThanOrEqual":"","status":"affected","version":"0","versionType":"custom"},{"versionType":"semver"}]}],"credits":[{"lang":"en","type":"finder","value":""}],"descriptions":[{"lang":"en","supportingMedia":[{"base64":false,"type":"text/html","value":""}],'
    '"metrics":[{"cvssV3_1":{"attackComplexity":"LOW","attackVector":"NETWORK","availabilityImpact":"HIGH","baseScore":7.5,"baseSeverity":"HIGH","confidentialityImpact":"NONE","integrityImpact":"NONE","privilegesRequired":"NONE","scope":"UNCHANGED","userInteraction":"REQUIRED","vectorString":"CVSS:3.1/","version":"3.1"},"format":"CVSS","scenarios":[{"lang":"en","value":"GENERAL"}]}],'
    '"problemTypes":[{"descriptions":[{"cweId":"CWE-","description":"CWE-","lang":"en","type":"CWE"}]}],"source":{"discovery":"UNKNOWN"},"x_generator":{"engine":"Vulnogram "}}},"cveMetadata":{"assignerOrgId":"","assignerShortName":"","cveId":"CVE-20","datePublished":"20","dateReserved":"20","dateUpdated":"20","state":"PUBLISHED"},"dataType":"CVE_RECORD","dataVersion":"5.1"}'
    '{"affected":[{"ecosystem_specific":{"imports":[{"path":"","symbols":[]}]},"package":{"ecosystem":"Go","name":"github.com/"},"ranges":[{"events":[{"introduced":"0"},{"last_affected":""}],"repo":"https://github.com/","type":"GIT"}],"type":"SEMVER"}],"versions":[]}],"credits":[{"name":""}],"database_specific":{"review_status":"UNREVIEWED","url":""},"related":[],"upstream":[],"withdrawn":"20"}'
    '{"affected":[{"database_specific":{"last_known_affected_version_range":"<= "},"package":{"ecosystem":"Maven","name":"org."},"ranges":[{"events":[{"introduced":"0"},{"fixed":""}],"type":"ECOSYSTEM"}]},{"package":{"ecosystem":"Packagist","name":"","purl":"pkg:"}}],"type":"ECOSYSTEM"}]}],"aliases":["CVE-202"],'
    '"database_specific":{"cwe_ids":["CWE-79"],"github_reviewed":true,"github_reviewed_at":"202Z","nvd_published_at":"202:00Z","severity":"MODERATE"},"details":"","id":"GHSA-","modified":"202Z","published":"202Z",'
    '"references":[{"type":"ADVISORY","url":"https://nvd.nist.gov/vuln/detail/CVE-202"},{"type":"FIX","url":"https://github.com/"},{"type":"REPORT","url":"https://github.com/"},{"type":"PACKAGE","url":"https://github.com/"},{"type":"WEB","url":"https://github.com/"}],'
    '"schema_version":"1.4.0","severity":[{"score":"CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H","type":"CVSS_V3"},{"score":"CVSS:4.0/","type":"CVSS_V4"}],"summary":"'
)

# In MessagePack, where a byte before each text and list gives its length.
_OBSERVATION = (
    b"\xa6format\xa4cve5\xa3cna\xa6vendor\xaddefaultStatus\xa7unknown\xa4CVE5\xa7version\xa6status\xa8affected\xabversionType\xa8lessThanOrEqual"
    b"\xacexploitation\x91\x86\xa6system\xa4ssvc\xa6author\xa8CISA-ADP\xa4date\xacexploitation\xa4none\xabautomatable\xa2no\xaftechnicalImpact\xa7partial"
    b"\xaeconfigurations\x91\x81\xa5nodes\x91\x81\xa7matches\xa8criteria\xa6bounds\x81\xb3versionEndExcluding\xa4cpes\xa6scorer\xa4role\xa7Primary"
    b"\xa6relays\xa3nvd\xa7release\xa8versions\xa4repo\xa6SEMVER\xadlast_affected\xb1lastKnownAffected\xa8upstream\xa7related\xa6cvssv4"
    b"\xa6source\xa4ghsa\xaaadvisoryId\xb3GHSA-\xa6format\xa3osv\xa5title\xd9\xa7aliases\x91\xaeCVE-202\xabpublishedAt\xbb202.000000Z\xaamodifiedAt\xbb202"
    b".000000Z\xabdescription\xda\xaaecosystems\x91\xa9Packagist\xa5Maven\xa4PyPI\xa7general\x85\xaaseverities\x92\x84\xa6system\xa6cvssv3\xa5score\xcb@#\x99\x99\x99\x99\x99\x9a"
    b"\xa6vector\xd9,CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H\xaabaseVector\xd9#AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:N/A:H\x82\xa6system\xa5label\xa5label\xa8MODERATE"
    b"\xa8affected\x91\x85\xa9ecosystem\xa7package\xa4purl\xa3key\xa6ranges\x91\x82\xa4type\xa9ECOSYSTEM\xa6events\x92\x81\xaaintroduced\xa10\x81\xa5fixed"
    b"\xaareferences\x94\xd9/https://nvd.nist.gov/vuln/detail/CVE-202\xa5links\x94\x82\xa3url\xd9\xa5types\x91\xa8advisory\x82\xa3url\xd9\xa5types\x91\xa3web\x82\xa3url\xd9"
    b"\xa5types\x91\xa3fix\x82\xa3url\xd9\xa5types\x91\xa7package\xaaweaknesses\x91\x81\xa3cwe\xa7CWE-"
)

_LINKSETS_AND_EVENTS = (
    '"claims":[{"advisoryId":"CVE-202","basis":"cvssv3","observationId":"","reason":"severity-disagree","relayed":true,"scoredBy":"nvd","scorer":"","source":"cve","value":"critical"}],"conflicts":[{"field":"cvss","reason":"cvss-disagree","values":["high","low"]}],"consequences":[{"bandsApart":1,"between":[],"effect":"band","priority":'
    '"exploitation":[{"advisoryId":"CVE-202","author":"CISA-ADP","automatable":"no","date":"202","exploitation":"none","source":"cve","system":"ssvc","technicalImpact":"partial"}],"fixCommits":[{"advisoryId":"GHSA-","author":"ghsa","commit":"","repo":"https://github.com/","source":"ghsa"}],"kind":"erratum","decidedBy":"rank","type":"upstream"'
    '{"advisoryId":"CVE-202","aliases":["GHSA-"],"claims":[],"conflicts":[],"covers":[],"ecosystems":["Maven"],"knownExploited":false,"members":[{"advisoryId":"GHSA-","bands":["medium"],"bundle":false,"confidence":0.9,"modifiedAt":"202.000000Z","observationId":"","publishedAt":"202.000000Z","source":"ghsa","status":"active"}],'
    '"normalized":{"purls":["pkg:"],"ranges":[{"events":[{"introduced":"0"},{"fixed":""}],"purl":"pkg:","source":"ghsa","type":"ECOSYSTEM"}],"severities":[{"advisoryId":"GHSA-","score":7.5,"source":"ghsa","system":"cvssv3","vector":"CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"}],"versions":[]},"observations":[""],'
    '"precedence":[{"advisoryId":"GHSA-","decidedBy":null,"source":"ghsa"}],"provenance":{"observationHashes":[""]},"relationships":[],"scorers":[{"advisoryId":"GHSA-","author":"ghsa","relayed":false,"role":null,"scoredBy":"ghsa","source":"ghsa","system":"cvssv3"},{"advisoryId":"GHSA-","author":"ghsa","relayed":false,"role":null,"scoredBy":"ghsa","source":"ghsa","system":"label"}],'
    '"source":"ghsa","title":"","weaknesses":[{"advisoryId":"GHSA-","author":"ghsa","cwe":"CWE-79","role":null,"source":"ghsa"}]}'
    '{"advisoryId":"CVE-202","builtByJobId":"","conflicts":[],"createdAt":"202000Z","normalized":{"purls":["pkg:"],"provenance":{"observationHashes":[""]},"source":"ghsa","tenantId":"default"}'
    '{"advisory_id":"CVE-202","came_from":[],"change":"created","conflicts_closed":[],"conflicts_opened":[],"event_id":"default:::","event_type":"advisory.linkset.updated","linkset_id":"","members_added":[{"advisory_id":"GHSA-","observation_id":"","source":"ghsa"}],"members_removed":[],"occurred_at":"202000Z","source":"ghsa","tenant_id":"default","trace":{"content_hash":"","run_id":"","sequence":1,"truncated":false},"went_to":[]}'
    '{"advisory_ids":["GHSA-","CVE-202"],"event_id":"default:::","event_type":"sbom.observation.updated","observation_ids":[""],"occurred_at":"202000Z","source":"ghsa","tenant_id":"default","trace":{"change":"created","content_hash":"","revision":1,"supersedes":null},"version_range":"pkg: ECOSYSTEM: introduced 0, fixed ; pkg: SEMVER: introduced , last_affected "}'
)

# How often each byte, length and distance occurs in stored values, so that no value needs a table of its own.
# It is the header that `zstd.finalize_dict` put before the text above, given 3,000 real values of each kind.
_HEADER = bytes.fromhex(
    "37a430ec044b76003b10b0b3491b300c832530a82008307e14052e307cfb0991d148eb464866bbbbbb026d86767c1c541aa81313e7442bbb"
    "7ba794c928d68f1510255c8cd30200140e09c78462a17cc21d0004c048cb08070cc986650281281c8dc4711c87511004310c02411484310c"
    "312591a22200000084cf4d7389348a7214848c5144196414209a02000000010000000400000008000000"
)

DICTIONARY = _HEADER + _PROSE.encode() + _UPSTREAM.encode() + _OBSERVATION + _LINKSETS_AND_EVENTS.encode()
