"""Debian's DokuWiki under php-fpm, slowed by sleeping, so that its speed is not the CPU's."""

import shutil

from harness.lab import run, wait_until
from harness.swarm import PAGES

WORKERS, PAGE_S, DIFF_S, EXPORT_S = 5, 0.2, 1.0, 10
CAPACITY = round(WORKERS / PAGE_S)
PORT = 9100
# About what the wiki itself takes.
OWN_S = 0.02

# It runs before each script, and notes when the worker was busy.
PROLOGUE = """<?php
define('DOKU_CONF', '{home}/conf/');
register_shutdown_function(function ($began) {{
    file_put_contents('{home}/busy', $began . ' ' . hrtime(true) . "\\n", FILE_APPEND);
}}, hrtime(true));
$seconds = ['diff' => {diff_s}, 'export_raw' => {export_s}][$_GET['do'] ?? ''] ?? {page_s};
usleep((int)(1e6 * ($seconds * (file_exists('{home}/slower') ? 2 : 1) - {own_s})));
"""
POOL = """
[global]
error_log = {home}/fpm.log
[wiki]
user = root
listen = 127.0.0.1:{port}
pm = static
pm.max_children = {workers}
php_admin_value[auto_prepend_file] = {home}/prologue.php
php_admin_value[session.save_path] = {home}/data/tmp
"""
# `limits` goes where requests leave for the application.
SITE = """
    root /usr/share/dokuwiki;
    include /etc/nginx/fastcgi_params;
    fastcgi_param SCRIPT_FILENAME $request_filename;
    location ~ \\.php$ {{ {limits} fastcgi_pass 127.0.0.1:{port}; }}
    location = /wiki.git/info/refs {{
        alias {home}/refs.php; {limits} fastcgi_pass 127.0.0.1:{port};
    }}
    location = /robots.txt {{ return 200; }}
    location /.well-known/ {{ return 200; }}
"""


class DokuWiki:
    def __init__(self, host):
        self.home = home = host.dir / "wiki"
        shutil.copytree("/var/lib/dokuwiki/data", home / "data")
        (home / "conf").mkdir()
        (home / "conf/local.php").write_text(
            f"<?php $conf['savedir'] = '{home}/data'; $conf['updatecheck'] = 0;")
        for number in range(PAGES):
            (home / f"data/pages/page{number}.txt").write_text(
                f"====== Page {number} ======\n" + "Some **text**, and a [[page1]].\n\n" * 20)
        (home / "refs.php").write_text("<?php echo '0000';")
        (home / "prologue.php").write_text(PROLOGUE.format(
            home=home, page_s=PAGE_S, diff_s=DIFF_S, export_s=EXPORT_S, own_s=OWN_S))
        (home / "fpm.conf").write_text(POOL.format(home=home, port=PORT, workers=WORKERS))
        version = run("php -r", "'echo PHP_MAJOR_VERSION, \".\", PHP_MINOR_VERSION;'").stdout
        host.start(f"php-fpm{version} --nodaemonize --allow-to-run-as-root --fpm-config",
                   home / "fpm.conf")
        wait_until(lambda: host.listens(PORT), "php-fpm listens")

    def site(self, limits=""):
        return SITE.format(home=self.home, port=PORT, limits=limits)

    def deploy_slower(self):
        (self.home / "slower").touch()

    def busy(self, since, until):
        """The share of its workers' time."""
        spans = [[int(ns) / 1e9 for ns in line.split()]
                 for line in (self.home / "busy").read_text().splitlines()]
        return sum(max(0, min(ended, until) - max(began, since))
                   for began, ended in spans) / (until - since) / WORKERS
