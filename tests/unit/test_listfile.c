/* The formats of a list file. */
#include <zlib.h>

#include "list_reading.h"

#define BOTH "192.0.2.0/24 2001:db8::/32 "

static void refuse(const struct refusal *refusal, size_t len)
{
	struct error err;
	char found[256];

	assert_refused(read_bytes(refusal->text, len, NULL, found, &err), &err, refusal);
}

static void lists_read_as_published(void **state)
{
	static const char *const cases[][2] = {
		{ "192.0.2.0/24\n2001:DB8::/32", BOTH },
		{ "\xef\xbb\xbf"
		  "192.0.2.0/24\r\n\r\n\xef\xbb\xbf  2001:db8::/32 \r\n",
		  BOTH },
		{ "192.0.2.0/24\r2001:db8::/32\r", BOTH },
		{ "224.0.0.0/3\n10.1.2.3/8", "224.0.0.0/3 10.0.0.0/8 " },
		{ "# 10.0.0.1\n; a\n// b\n192.0.2.0/24 ; SBL1\n2001:db8::/32# 10.0.0.1\n", BOTH },
		{ "Bad hosts, 25.12.2026 10:00:00\n\nnet,name\n\"192.0.2.0/24\",a\n,\n"
		  "2001:db8::/32,http://10.0.0.1/\n",
		  BOTH },
		{ "192.0.2.0-192.0.2.255\n2001:db8::/32\xc2\xa0\n", BOTH },
		{ "192.0.2.1 - 192.0.2.9 a\n192.0.2.1 to 192.0.2.8\n",
		  "192.0.2.1-192.0.2.9 192.0.2.1-192.0.2.8 " },
		{ "192.0.2.0,192.0.2.255,A B,http://a/\n", "192.0.2.0/24 " },
		{ "\"192.0.2.0\";\"192.0.2.255\"\n", "192.0.2.0/24 " },
		{ "Start\tEnd\n192.0.2.0\t192.0.2.255\t24\t-\n", "192.0.2.0/24 " },
		{ "2001:db8::, 2001:db8::ff\n", "2001:db8::/120 " },
		{ "192.0.2.0/24,192.0.2.0,192.0.2.255\n", "192.0.2.0/24 " },
		{ "192.0.2.1\t10\n192.0.2.2 ; 192.0.2.9\n192.0.2.3,192.0.2.3\n",
		  "192.0.2.1 192.0.2.2 192.0.2.3 " },
		{ "deny 192.0.2.0/24; DENY\t2001:db8::/32 ; # deny 10.0.0.1;\nallow all;\n", BOTH },
		{ "\xef\xbb\xbf\n [\"192.0.2.0/24\", \"2001:db8::/32\"]", BOTH },
		{ "{\"at\": \"2026-08-20T14:46:45.0\", \"by\": \"http://10.0.0.1/\", \"p\": "
		  "[{\"v4\": \"192.0.2.0\\/24\"}, {\"2001:db8::/32\": 1}]}",
		  BOTH },
		{ "{\"cidr\":\"192.0.2.0/24\"}\r\n{\"cidr\":\"2001:db8::/32\"}\n{\"records\":2}\n",
		  BOTH },
		{ "[{\"endIp\": \"192.0.2.255\", \"startIp\": \"192.0.2.0\"}]", "192.0.2.0/24 " },
		{ "name,address\nBlue Shop,192.0.2.7\nname,address\nShop #2,192.0.2.8\n",
		  "192.0.2.7 192.0.2.8 " },
		{ "name;address\nShop, Inc.;192.0.2.7\n", "192.0.2.7 " },
		{ "start_ip,end_ip,join_key\n192.0.2.0,192.0.2.255,192.0.2.0\n", "192.0.2.0/24 " },
		{ "name,last,first\nA,192.0.2.9,192.0.2.1\n", "192.0.2.1-192.0.2.9 " },
		{ "NZ,192.0.2.0,192.0.2.255\n", "192.0.2.0/24 " },
		{ "network,prefix_length\n192.0.2.0,24\n", "192.0.2.0/24 " },
		{ "Netmask\tNetwork\n255.255.255.0\t192.0.2.0\n", "192.0.2.0/24 " },
		{ "192.0.2.4,30\n192.0.2.7,30\n192.0.2.9,3\n", "192.0.2.4 192.0.2.7 192.0.2.9 " },
		{ "sep=,\nDeny list\nname,ip\n<b>A</b>,192.0.2.7\n", "192.0.2.7 " },
		{ "```json\n[\"192.0.2.0/24\"]{\"a\":\"2001:db8::/32\"}\n```\n", BOTH },
		{ "[12,\"192.0.2.7\"]", "192.0.2.7 " },
		{ "note,ip\n\"a\n[1]\",192.0.2.7\n", "192.0.2.7 " },
		{ "ip,hits\n192.0.2.0,24\n", "192.0.2.0 " },
		{ "address,note\n192.0.2.7,\"one\n198.51.100.1\"\n192.0.2.8,5\" disk\n",
		  "192.0.2.7 192.0.2.8 " },
		{ "# \"first_seen\",\"dst_ip\",\"dst_port\"\n\"2026-03-04 10:00:00\",\"192.0."
		  "2.7\",\"443\"\n# END\n",
		  "192.0.2.7 " },
		{ "ExitNode A\nExitAddress 192.0.2.7 2026-03-04 11:05:00\nExitNode B\n"
		  "ExitAddress 192.0.2.8\n",
		  "192.0.2.7 192.0.2.8 " },
		{ "create a hash:net\nadd a 192.0.2.0/24 comment \"not 10.0.0.1\"\ncrea"
		  "te b hash:net\nadd b 2001:db8::/32\n",
		  "192.0.2.0/24 2001:db8::/32 " },
		{ "/ip firewall address-list\nadd list=bad address=192.0.2.0/24 disa"
		  "bled=no\n",
		  "192.0.2.0/24 " },
		{ "Example, Org:192.0.2.0-192.0.2.255\n", "192.0.2.0/24 " },
		{ "192.000.002.010\t15\t3\n192.000.002.000 - 192.000.002.255 , 000 , A"
		  "\n",
		  "192.0.2.10 192.0.2.0/24 " },
		{ "192.0.2.7:443\n[2001:db8::7]:443\n", "192.0.2.7 2001:db8::7 " },
		{ "192.0.2.7,00:00:5e:00:53:01\n", "192.0.2.7 " },
		{ "192.0.2.0/24 NZ;\n2001:db8::/32 AU;\n", "192.0.2.0/24 2001:db8::/32 " },
		{ "Require all granted\nRequire not ip 192.0.2.0/24\n", "192.0.2.0/24 " },
		{ "Order allow,deny\nAllow from all\nDeny from 192.0.2.0/24\n", "192.0.2.0/24 " },
		{ "-A INPUT -s 192.0.2.0/24 -j DROP\n", "192.0.2.0/24 " },
		{ "ALL: 192.0.2.7\nsshd: 192.0.2.8\n", "192.0.2.7 192.0.2.8 " },
		{ "set_real_ip_from 192.0.2.0/24;\n", "192.0.2.0/24 " },
		{ "[\"192.0.2.7\",\"[2001:db8::7]\"]", "192.0.2.7 2001:db8::7 " },
		{ "[{\"network\":\"192.0.2.0\",\"prefix_length\":24}]", "192.0.2.0/24 " },
		{ "[{\"ip_from\":\"192.0.2.0\",\"ip_to\":\"192.0.2.255\"}]", "192.0.2.0/24 " },
		{ "{\"elem\":[{\"prefix\":{\"addr\":\"192.0.2.0\",\"len\":24}},{\"range\":[\"192"
		  ".0.2.1\",\"192.0.2.9\"]},\"192.0.2.7\"]}",
		  "192.0.2.0/24 192.0.2.1-192.0.2.9 192.0.2.7 " },
		{ "{\"ranges\":[[\"192.0.2.1\",\"192.0.2.9\"]]}", "192.0.2.1-192.0.2.9 " },
		{ "{\"prefixes\":[{\"ip_prefix\":\"192.0.2.0/24\"}],\"ipv6_prefixes\":[{\"ip"
		  "v6_prefix\":\"2001:db8::/32\"}]}",
		  "192.0.2.0/24 2001:db8::/32 " },
		{ "{\"values\":[{\"properties\":{\"addressPrefixes\":[\"192.0.2.0/24\",\"192"
		  ".0.2.7\"]}}]}",
		  "192.0.2.0/24 192.0.2.7 " },
		{ "[{\"v4\":\"192.0.2.7\",\"v6\":\"2001:db8::7\"}]", "192.0.2.7 2001:db8::7 " },
		{ "[2001:db8::7]\n", "2001:db8::7 " },
		{ "[{\"192.0.2.7\":{\"hits\":3},\"192.0.2.8\":null}]", "192.0.2.7 192.0.2.8 " },
		{ "192.0.2.0,192.0.2.255 # office\n", "192.0.2.0/24 " },
		{ "net,len\n192.0.2.0,24  # office\n", "192.0.2.0/24 " },
		{ "Office - 192.0.2.7\n", "192.0.2.7 " },
		{ "192.0.2.1   \xe2\x80\x93   192.0.2.9\n", "192.0.2.1-192.0.2.9 " },
		{ "192.0.2.255,192.0.2.0\n192.0.2.9,192.0.2.7\n",
		  "192.0.2.0/24 192.0.2.7-192.0.2.9 " },
		{ "net,len\n192.0.2.0,2.4E+01\n2001:db8::,32.0\n", BOTH },
		{ "Today's list\n```json\n[\"192.0.2.0/24\",\n\"2001:db8::/32\"]\n```\n", BOTH },
		{ "user host service ip\nbo web ssh 192.0.2.7\n", "192.0.2.7 " },
		{ "n;ip\n; a note\n;192.0.2.7\n;a;192.0.2.8\n", "192.0.2.7 " },
		{ "ip route add blackhole 192.0.2.0/24\nip route add blackhole 2001:db8::/32\n",
		  BOTH },
		{ "192.0.2.0 /24\n", "192.0.2.0/24 " },
		{ "2200::/7\n3000::/4\n8000::/1\n", "2200::/7 3000::/4 8000::/1 " },
		{ "# A number, a name, an address and a time.\nNA | NA | 192.0.2.7 | 10:00 | ssh\n"
		  "64496 | Sample Net, NZ | 192.0.2.8 | 10:01 | ssh\n",
		  "192.0.2.7 192.0.2.8 " },
		{ "64496 | Sample Net, NZ | 192.0.2.8 | ssh\n", "192.0.2.8 " },
		{ "{\"items\":[{\"network\":\"2001:db8::\",\"mask_len\":32,\"cidr\":\"2001:db8::/"
		  "32\",\"mask\":\"ffff:ffff::\"}]}",
		  "2001:db8::/32 " },
		{ "network,Subnet Mask,cidr\n192.0.2.0,255.255.255.0,192.0.2.0/24\n",
		  "192.0.2.0/24 " },
		{ "- name: sample-bot\n  action: ALLOW\n  remote_addresses:\n    [\n      "
		  "\"192.0.2.0/24\",\n      \"2001:db8::/32\",\n    ]\n",
		  BOTH },
		{ "---\nblocked:\n  - 192.0.2.0/24 # office\n  - '2001:db8::/32'\n", BOTH },
		{ "```\n192.0.2.0/24\n2001:db8::/32\n```\n", BOTH },
		{ "/ip firewall address-list\nadd address=192.0.2.0/24 list=bad comment=\"a, b\"\n"
		  "/ipv6 firewall address-list\nadd address=2001:db8::/32 list=bad\n",
		  BOTH },
		{ "add element inet filter bad { 192.0.2.0/24 }\nadd element inet filter bad6 { "
		  "2001:db8::/32 }\n",
		  BOTH },
		{ "-A INPUT -s 192.0.2.0/24 -m multiport --dports 80,443 -j DROP\n",
		  "192.0.2.0/24 " },
		{ "ipv4,ipv6\n192.0.2.0/24,2001:db8::/32\n", BOTH },
		{ "ip,network\n,192.0.2.0/24\n192.0.2.7,\n", "192.0.2.0/24 192.0.2.7 " },
		{ "{\"addresses\":[\"192.0.2.0/24\"],\"ipv6_addresses\":[\"2001:db8::/32\"]}",
		  BOTH },
		{ "[{\"cidr\":\"192.0.2.0/24\"},{\"ip\":\"192.0.2.7\"}]",
		  "192.0.2.0/24 192.0.2.7 " },
		{ "source.ip,hits\n192.0.2.7,3\n", "192.0.2.7 " },
		{ "Ranges, "
		  "2026\n192.0.2.0,192.0.2.255,A\n192.0.2.7,192.0.2.9,B\n192.0.2.3,192.0.2.3,C\n",
		  "192.0.2.0/24 192.0.2.7-192.0.2.9 192.0.2.3 " },
		{ "Start IP;End IP\n198.51.100.7;203.0.113.9\n", "198.51.100.7-203.0.113.9 " },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char found[256] = "";
		struct error err;

		assert_accepted(read_bytes(cases[i][0], strlen(cases[i][0]), NULL, found, &err),
				&err);
		assert_string_equal(found, cases[i][1]);
	}
}

static void what_cannot_be_read_is_named(void **state)
{
	static const struct refusal cases[] = {
		{ "", "holds no address" },
		{ "# nothing today\n", "holds no address" },
		{ "404: Not Found\n", ":1: there is no address" },
		{ "Too many requests\n", "holds no address" },
		{ "{\"error\": \"quota\"}", "holds no address" },
		{ "\n<!DOCTYPE html>\n192.0.2.1\n", "HTML" },
		{ "192.0.2.300\n192.0.2.1\n", ":1: \"192.0.2.300\"" },
		{ "192.0.2\n192.0.2.1\n", ":1: " },
		{ "l92.0.2.1\n192.0.2.1\n", ":1: " },
		{ "example.com\n192.0.2.1\n", ":1: " },
		{ "a\nb\nc\nd\ne\nf\n192.0.2.1\n", ":6: " },
		{ "192.0.2.1\r\n\r\nwords\r\n", ":3: there is no address" },
		{ "192.0.2.0/33\n", "prefix length" },
		{ "192.0.2.1 - 9\n", "192.0.2.1-9" },
		{ "192.0.2.9,192.0.2.1\n", "ends before it starts" },
		{ "192.0.2.1,192.0.2.999\n", "192.0.2.999" },
		{ "192.0.2.1 203.0.113.1\n", "one entry a line" },
		{ "192.0.2.1,198.51.100.1,203.0.113.1\n", "one entry a line" },
		{ "192.0.2.0/24,203.0.113.0/24\n", "one entry a line" },
		{ "192.0.2.0\t255.255.255.0\n", "netmask" },
		{ "192.0.2.0/24\n198.51.100.0/2", ":2: \"198.51.100.0/2\" has bits" },
		{ "2001:db8:1::/48\n2001:db8::/3", ":2: \"2001:db8::/3\" has bits" },
		{ "deny 2001:db8::1/12", "cut short" },
		{ "allow 192.0.2.1;\ndeny 192.0.2.0/24;\n", ":1: a list cannot hold an exception" },
		{ "deny all;\ndeny 192.0.2.1;\n", ":1: there is no address in \"deny all\"" },
		{ "deny 192.0.2.1 192.0.2.2;\n", "one entry a line" },
		{ "\n[\n\"192.0.2.1\",\n\"192.0.2.300\"]", ":4: \"192.0.2.300\"" },
		{ "{\"a\":\"192.0.2.1\"}\n{\"a\":\n", ":3: invalid JSON" },
		{ "[\n\"192.0.2.1\"\n\"192.0.2.2\",\n1]\n", ":3: invalid JSON: a comma" },
		{ "[\n{}\n{},\n{}\n{}]\n", ":3: invalid JSON: a comma" },
		{ "[\n\"192.0.2.1,\n\"192.0.2.2\"\n]\n", ":2: invalid JSON: a string" },
		{ "[\n\"192.0.2.1\",\n\"\xe9\"\n]\n", ":3: invalid JSON: it is not UTF-8" },
		{ "[\n\"192.0.2.1\",\n\"192.0\\.2.2\"]", ":3: invalid JSON: a string has a bad" },
		{ "[\n\"192.0.2.1\",\nnul,\n1]\n", ":3: invalid JSON" },
		{ "[\"192.0.2.1\"]\n]\n", "invalid JSON" },
		{ "[\"192.0.2.1\"]\n\"192.0.2.2\"\n", ":2: invalid JSON: a value outside" },
		{ "[\"192.0.2.1\"]\n\"192.0.2.2", "cut short" },
		{ "[{\"a\":\"192.0.2.1\", \"a\":\"192.0.2.2\"}]", "several fields" },
		{ "src_ip,dst_ip,dst_port\n192.0.2.7,192.0.2.9,22\n",
		  "src_ip (192.0.2.7), dst_ip (192.0.2.9); choose with \"field:\"" },
		{ "192.0.2.7,203.0.113.1,22\n", ":1: several fields" },
		{ "ssh,192.0.2.7,192.0.2.9\n", "2 (192.0.2.7), 3 (192.0.2.9)" },
		{ "192.0.2.0,24\n198.51.100.0,25\n",
		  ":1: with 1 (192.0.2.0) and 2 (24), the second may be a length" },
		{ "apnic|NZ|ipv4|192.0.2.0|256|20110412|allocated\n", "length or size" },
		{ "network,prefix_length\n192.0.2.0,2", "does not fit" },
		{ "192.0.2.0,192.0.2.255\n198.51.100.0,198.51", "cut short" },
		{ "192.0.2.7,\"one\n192.0.2.8,\"two\"\n", ":1: a quoted cell" },
		{ "name,address\nA,192.0.2\nB,192.0.2.7\n", ":2: there is no address" },
		{ "\"3221225984\",\"3221226239\",\"NZ\"\n", "no address" },
		{ "network,prefix_length\n192.0.2.0,n/a\n", "not a prefix length" },
		{ "mask,ip\n255.255.255.0,\n", ":2: there is no address" },
		{ "010.0.2.1\n", "not an IP address" },
		{ "Too many requests from 192.0.2.7\n", "looks like a message" },
		{ "From 192.0.2.7\n192.0.2.8\n", ":1: the address stands in" },
		{ "192.0.2.0/24 1;\n198.51.100.0/24 0;\n", ":2: a list cannot hold an exception" },
		{ "ip,action\n192.0.2.7,block\n192.0.2.8,allow\n",
		  ":3: a list cannot hold an exception" },
		{ "-A INPUT ! -s 192.0.2.0/24 -j DROP\n", "exception" },
		{ "-A INPUT -d 192.0.2.0/24 -j DROP\n", "exception" },
		{ "-A INPUT -s 192.0.2.7 -j ACCEPT\n-A INPUT -s 192.0.2.0/24 -j DROP"
		  "\n",
		  "exception" },
		{ "Require ip 192.0.2.0/24\nRequire not ip 192.0.2.7\n", "exception" },
		{ "Require ip 10.1 192.0.2.7\n", "\"10.1\"" },
		{ "ALL: ALL EXCEPT 192.0.2.7\n", "exception" },
		{ "sshd: 192.0.2.1, 192.0.2.9\n", "several fields" },
		{ "192.0.2.0/24\n!192.0.2.7\n", ":2: \"!192.0.2.7\"" },
		{ "add a 192.0.2.7 nomatch\n", "exception" },
		{ "add good 192.0.2.7\nadd bad 192.0.2.8\n", ":2: this adds to \"bad\"" },
		{ "create a hash:ip\nadd a 192.0.2.7\nadd a 192.0", ":3: " },
		{ "add address=192.0.2.7 disabled=yes list=a\n", "exception" },
		{ "[\n\"192.0.2.0/24\",\n\"198.51.100.0/2\"]", ":3: \"198.51.100.0/2\" has bits" },
		{ "[\n\"192.0.2.0/24\",\n\"198.51.1", ":3: invalid JSON" },
		{ "[{\"decisions\":[{\"value\":\"192.0.2.7\"}],\"source\":{\"ip\":\"192.0.2.8\""
		  "}}]",
		  "decisions.value (192.0.2.7), source.ip" },
		{ "[{\"a\":[\"192.0.2.7\"],\"b\":{\"c\":\"192.0.2.7\",\"d\":\"192.0.2.0/24\"}}]",
		  "a (192.0.2.7), b.c" },
		{ "[{\"ip\":\"192.0.2.7\",\"range\":\"192.0.2.0/24\"}]", "ip (192.0.2.7), range" },
		{ "{\"prefix\":\"192.0.2.0/26\",\"parent\":{\"prefix\":\"192.0.2.0/24\"}}",
		  "parent.prefix" },
		{ "{\"source\":{\"ip\":\"192.0.2.7\"},\"destination\":{\"ip\":\"192.0.2.8\"}}",
		  "source.ip" },
		{ "[{\"network\":\"192.0.2.0\",\"size\":24}]", "length or size" },
		{ "{\"allow\":[\"192.0.2.7\"],\"deny\":[\"192.0.2.0/24\"]}", "exception" },
		{ "{\"nftables\":[{\"rule\":{\"op\":\"!=\",\"right\":\"192.0.2.7\"}}]}",
		  "part of a rule" },
		{ "192.0.2.1\n0.0.0.0/0\n", ":2: 0.0.0.0/0 takes in much or all of IPv4" },
		{ "start,end\n2000::,2fff::\n", "much or all of IPv6" },
		{ "network,prefix_length\n192.0.2.0,\n",
		  "(empty), the second is not a prefix length" },
		{ "network,prefix_length\n192.0.2.0\n", "(empty)" },
		{ "[{\"network\":\"192.0.2.0\",\"len\":null}]", "(empty)" },
		{ "[{\"net\":\"192.0.2.0\",\"len\":24},{\"net\":\"198.51.100.0\"}]",
		  "lacks the length" },
		{ "start,end\n192.0.2.0,\n", "one end of the range is no address" },
		{ ":local hosts { \\\n{ \"192.0.2.7\" };\\\n}\n:foreach h in=$hosts do={\n",
		  ":4: there is no address in \":foreach h in=$hosts do={\"; a script" },
		{ "[192.0.2.7, 192.0.2.8]", "if it is YAML" },
		{ "- name: a\n  ips:\n  - 192.0.2.7\n- name: b\n  ips:\n  - 192.0.2.8\n",
		  ":4: there is no address in \"- name: b\"; of YAML" },
		{ "- ip: 192.0.2.7\n  seen_by: 203.0.113.1\n", ":2: this adds to \"seen_by:\"" },
		{ "List:\n{\n\"src\": \"192.0.2.7\",\n\"dst\": \"192.0.2.8\"\n}\n",
		  ":4: this adds to \"dst\"" },
		{ "bad=192.0.2.7\nseen_by=203.0.113.1\n", ":2: this adds to \"seen_by\"" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		refuse(&cases[i], strlen(cases[i].text));
	refuse(&(struct refusal){ "\xff\xfe"
				  "1\0"
				  "9\0",
				  "UTF-8" },
	       6);
}

static void gzip_is_read_only_whole(void **state)
{
	static const char *const texts[] = { "192.0.2.0/24\r2001:db8::/32\r",
					     "[\"192.0.2.0/24\", \"2001:db8::/32\"]" };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		int fd = memfd_create("packed", 0);
		gzFile out = must(gzdopen(dup(fd), "w"));
		char packed[256], found[256];
		struct error err;
		ssize_t len;

		gzputs(out, texts[i]);
		gzclose(out);
		len = pread(fd, packed, sizeof(packed), 0);
		close(fd);
		assert_accepted(read_bytes(packed, len, NULL, found, &err), &err);
		assert_string_equal(found, BOTH);
		for (ssize_t cut = 2; cut < len; cut++)
			refuse(&(struct refusal){ packed, "cut short" }, cut);
		memcpy(packed + len, "\0\n192.0.2.7\n", 13);
		assert_accepted(read_bytes(packed, len + 2, NULL, found, &err), &err);
		refuse(&(struct refusal){ packed, "other data follows" }, len + 12);
		packed[len - 6] ^= 1;
		refuse(&(struct refusal){ packed, "damaged" }, len);
	}
}

static void sizes_are_bounded(void **state)
{
	char *text = must(malloc(LIST_MAX_JSON_BYTES + 1));

	memset(text, '\n', LIST_MAX_JSON_BYTES + 1);
	refuse(&(struct refusal){ text, "lines" }, LIST_MAX_LINES + 1);
	text[0] = '[';
	refuse(&(struct refusal){ text, "at most 32 MiB" }, LIST_MAX_JSON_BYTES + 1);
	memset(text, '#', LIST_MAX_LINE_BYTES + 1);
	refuse(&(struct refusal){ text, "holds no address" }, LIST_MAX_LINE_BYTES);
	refuse(&(struct refusal){ text, ":1: the line is longer" }, LIST_MAX_LINE_BYTES + 1);
	free(text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lists_read_as_published),
		cmocka_unit_test(what_cannot_be_read_is_named),
		cmocka_unit_test(gzip_is_read_only_whole),
		cmocka_unit_test(sizes_are_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
