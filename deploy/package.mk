# Installing, the Debian package, and their tests. docs/systemd.md describes them.

PREFIX ?= /usr/local
# A private prefix gets nothing outside it.
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),/etc,$(PREFIX)/etc)
UNITDIR    ?= $(PREFIX)/lib/systemd/system

TO_PROGRAM  = $(DESTDIR)$(PREFIX)/bin/rbloupe
TO_UNIT     = $(DESTDIR)$(UNITDIR)/rbloupe.service
TO_SETTINGS = $(DESTDIR)$(SYSCONFDIR)/default/rbloupe
TO_MANUAL   = $(DESTDIR)$(PREFIX)/share/man/man1/rbloupe.1
TO_BASH     = $(DESTDIR)$(PREFIX)/share/bash-completion/completions/rbloupe
TO_ZSH      = $(DESTDIR)$(PREFIX)/share/zsh/$(ZSH_FUNCTIONS)/_rbloupe
ZSH_FUNCTIONS := site-functions

FILL_IN = sed -e 's|@BINDIR@|$(PREFIX)/bin|g; s|@SYSCONFDIR@|$(SYSCONFDIR)|g; s|@VERSION@|$(VERSION)|g'
DEB     = $(BUILD)/rbloupe_$(VERSION)_$(shell dpkg --print-architecture).deb

.PHONY: install uninstall deb test-deb test-releases test-deploy test-deploy-systemd

install: $(BUILD)/rbloupe
	install -D -m 755 $< "$(TO_PROGRAM)"
	install -D -m 644 deploy/systemd/rbloupe.service.in "$(TO_UNIT)"
	install -D -m 644 deploy/man/rbloupe.1.in "$(TO_MANUAL)"
	$(FILL_IN) -i "$(TO_UNIT)" "$(TO_MANUAL)"
	install -D -m 644 deploy/completion/rbloupe.bash "$(TO_BASH)"
	install -D -m 644 deploy/completion/rbloupe.zsh "$(TO_ZSH)"
	[ -e "$(TO_SETTINGS)" ] || install -D -m 644 deploy/systemd/rbloupe.default "$(TO_SETTINGS)"

# Settings that were edited stay.
uninstall:
	rm -f "$(TO_PROGRAM)" "$(TO_UNIT)" "$(TO_MANUAL)" "$(TO_BASH)" "$(TO_ZSH)"
	! cmp -s deploy/systemd/rbloupe.default "$(TO_SETTINGS)" || rm "$(TO_SETTINGS)"

deb:
	$(call install_and_build,deb,all)
	rm -rf $(BUILD)/debian
	$(MAKE) --silent install DESTDIR=$(BUILD)/debian/rbloupe PREFIX=/usr SYSCONFDIR=/etc \
	    UNITDIR=/usr/lib/systemd/system ZSH_FUNCTIONS=vendor-completions
	deploy/debian/pack $(BUILD)/debian/rbloupe $(VERSION) $(DEB)
	@$(HAND_BACK)

test-deb: deb
	@scripts/install-packages demo test
	DEB=$(abspath $(DEB)) $(RUBY) test/e2e/run.rb test/deploy/systemd/package_test.rb

test-releases:
	@scripts/install-packages demo test roots
	ROOTS=$(abspath $(CACHE))/roots TEST_PATIENCE=1800 $(RUBY) test/e2e/run.rb test/deploy/releases_test.rb

test-deploy-systemd: deb
	@scripts/install-packages vm disk
	test/deploy/systemd/run $(CACHE) $(DEB) $(KERNEL)

test-deploy: test-deploy-systemd test-deploy-kubernetes
