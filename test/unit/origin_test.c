#include "profile/origin.h"

#include "profile/ranking.h"
#include "samples.h"
#include "unit.h"

static void assert_origin(const char *path, enum code_origin origin, const char *gem)
{
    const struct function *function = function_get("Some#method", path, 1);
    g_autofree char *found = origin_gem(function);

    if (origin_of(function) != origin || g_strcmp0(found, gem) != 0)
        fail_msg("%s has origin %d and gem %s", path, origin_of(function), found ? found : "none");
    function_unref(function);
}

static void gems_are_named_wherever_they_are(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"/app/vendor/bundle/ruby/3.3.0/gems/rack-3.1.8/lib/rack.rb", "rack"},
        {"vendor/bundle/ruby/3.3.0/gems/aws-sdk-s3-1.170.0/lib/a.rb", "aws-sdk-s3"},
        {"/usr/local/bundle/gems/nokogiri-1.16.7-x86_64-linux/lib/a.rb", "nokogiri"},
        {"/usr/local/bundle/gems/http-2-1.0.1/lib/a.rb", "http-2"},
        {"/usr/local/bundle/gems/rails-8.0.0.rc1/lib/a.rb", "rails"},
        {"/home/a/.rbenv/versions/3.3.5/lib/ruby/gems/3.3.0/gems/puma-6.4.3/lib/a.rb", "puma"},
        {"/home/a/.rvm/gems/ruby-3.3.5@shop/gems/ruby-vips-2.2.2/lib/a.rb", "ruby-vips"},
        {"/home/a/.rvm/gems/ruby-3.3.5/bundler/gems/sidekiq-0123456789ab/lib/a.rb", "sidekiq"},
        {"/home/a/.asdf/installs/ruby/3.3.5/lib/ruby/gems/3.3.0/gems/pg-1.5.9/lib/pg.rb", "pg"},
        {"/app/vendor/bundle/ruby/3.3.0/bundler/gems/rails-f00dfeed1234/activejob/a.rb", "rails"},
        {"/usr/share/rubygems-integration/all/gems/actionpack-6.1.7.3/lib/a.rb", "actionpack"},
        {"/var/lib/gems/3.1.0/gems/oj-3.16.1/lib/oj.rb", "oj"},
        {"/usr/lib/ruby/vendor_ruby/rack/builder.rb", "rack"},
        {"/usr/lib/ruby/vendor_ruby/erubi.rb", "erubi"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_origin(cases[i][0], ORIGIN_GEM, cases[i][1]);
}

static void the_rest_is_ruby_or_the_app(G_GNUC_UNUSED void **state)
{
    static const char *const rubys[] = {
        FRAME_C_FILE,
        "<internal:kernel>",
        "(eval)",
        "/usr/lib/ruby/gems/3.1.0/specifications/default/uri-0.11.0.gemspec",
        "/usr/lib/ruby/3.1.0/set.rb",
        "/usr/lib/ruby/vendor_ruby/rubygems/specification.rb",
        "/usr/local/lib/ruby/site_ruby/3.3.0/bundler.rb",
        "/home/a/.rbenv/versions/3.3.5/lib/ruby/3.3.0/net/http.rb",
        "/home/a/.rvm/rubies/ruby-3.3.5/lib/ruby/3.3.0/set.rb",
        "/home/a/.asdf/installs/ruby/3.3.5/lib/ruby/3.3.0/set.rb",
    };
    static const char *const apps[] = {
        "-e",
        "/srv/shop-2.0/app/models/order.rb",
        "/app/gems/billing/lib/billing.rb",
        "/app/app/views/gems/show.html.erb",
        "/home/a/ruby/shop/lib/shop.rb",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rubys); i++)
        assert_origin(rubys[i], ORIGIN_RUBY, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(apps); i++)
        assert_origin(apps[i], ORIGIN_APP, NULL);
}

static void a_launcher_is_not_the_app(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *name;
        const char *path;
        enum code_origin origin;
    } cases[] = {
        {"<main>", "/usr/bin/puma", ORIGIN_RUBY},
        {"<top (required)>", "/usr/local/bundle/bin/anything", ORIGIN_RUBY},
        {"<main>", "/home/a/.rbenv/versions/3.3.5/bin/anything", ORIGIN_RUBY},
        {"<main>", "bin/rails", ORIGIN_RUBY},
        {"<main>", "/srv/shop/bin/import", ORIGIN_APP},
        {"<main>", "/srv/bin/rails/run.rb", ORIGIN_APP},
        {"Backup#run", "/usr/bin/backup", ORIGIN_APP},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        if (origin_of(&(struct function){.name = cases[i].name, .file = cases[i].path}) !=
            cases[i].origin)
            fail_msg("%s has the wrong origin", cases[i].path);
    }
}

// `stack` is names and files in turn, leaf first, and ends with NULL.
static void add_calls(struct profile *profile, const char *const *stack)
{
    g_autoptr(const_labels) labels = labels_get(NULL, 0);
    g_autoptr(GPtrArray) frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);

    for (; *stack; stack += 2) {
        const struct function *function = function_get(stack[0], stack[1], 1);

        g_ptr_array_add(frames, (void *)frame_get(function, 2));
        function_unref(function);
    }
    add_frames(profile, (const struct frame *const *)frames->pdata, frames->len, labels);
}

#define ADD_CALLS(profile, ...) add_calls(profile, (const char *const[]){__VA_ARGS__, NULL})

// Each rank is written "NAME SELF/TOTAL;", in samples.
static void assert_ranking(const struct profile *profile, enum ranking_key key,
                           const char *expected)
{
    g_autoptr(ranker_t) ranker = ranker_new(profile, key);
    g_auto(ranking_t) ranking = ranking_make(ranker, NULL);
    g_autoptr(GString) text = g_string_new(NULL);

    for (guint i = 0; i < ranking.ranks->len; i++) {
        const struct rank *rank = &g_array_index(ranking.ranks, struct rank, i);

        g_string_append_printf(text, "%s %d/%d;", rank->name, (int)(rank->self.now / TEST_PERIOD),
                               (int)(rank->total.now / TEST_PERIOD));
    }
    assert_string_equal(text->str, expected);
}

static void a_load_is_charged_to_what_it_loads(G_GNUC_UNUSED void **state)
{
#define WRAPPER                                                                                    \
    "Kernel#require", FRAME_C_FILE, "Kernel#require", "/gems/zeitwerk-2.6.1/lib/z/kernel.rb"
#define RUBYZIP "<top (required)>", "/gems/rubyzip-2.3.2/lib/zip.rb", "(require zip)", ""
    g_autoptr(profile_t) profile = new_profile();

    ADD_CALLS(profile, "(require zip/entry)", "", WRAPPER, RUBYZIP, WRAPPER, "<main>", "app.rb");
    ADD_CALLS(profile, "(require zip)", "", WRAPPER, "<main>", "app.rb");
    ADD_CALLS(profile, WRAPPER, RUBYZIP, WRAPPER, "<main>", "app.rb");
    ADD_CALLS(profile, "(require /gems/pg-1.5.9/lib/pg_ext)", "", WRAPPER, "<main>", "app.rb");
    ADD_CALLS(profile, "(require rouge/lexer)", "", WRAPPER, "<main>", "app.rb");
    assert_ranking(profile, RANK_BY_GEM, "rubyzip 3/3;pg 1/1;rouge 1/1;(app) 0/5;");
}

static void gems_that_share_a_directory_keep_their_own_loads(G_GNUC_UNUSED void **state)
{
#define LOADING(feature, file) "<top (required)>", file, ("(require " feature ")"), ""
    g_autoptr(profile_t) profile = new_profile();

    ADD_CALLS(profile, "(require net/imap/errors)", "",
              LOADING("net/imap", "/gems/net-imap-0.4.1/lib/net/imap.rb"));
    ADD_CALLS(profile, "(require net/ldap/dn)", "", "Object#require",
              "/gems/zeitwerk-2.6.1/lib/zeitwerk/kernel.rb",
              LOADING("net/ldap", "/gems/net-ldap-0.19.0/lib/net/ldap.rb"));
    ADD_CALLS(
        profile, "(require concurrent/map)", "",
        LOADING("concurrent", "/gems/concurrent-ruby-1.3.4/lib/concurrent-ruby/concurrent.rb"));
    ADD_CALLS(profile, "(require net/ssh)", "");
    assert_ranking(profile, RANK_BY_GEM, "concurrent-ruby 1/1;net 1/1;net-imap 1/1;net-ldap 1/1;");
}

static void a_line_is_one_row_whichever_block_ran_it(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();

    ADD_CALLS(profile, "Cart#sum", "cart.rb");
    ADD_CALLS(profile, "Rack.run", "/gems/rack-3.1.8/lib/rack.rb", "block in Cart#sum", "cart.rb",
              "Cart#sum", "cart.rb");
    ADD_CALLS(profile, "block (2 levels) in Cart#sum", "cart.rb", "Cart#sum", "cart.rb");
    ADD_CALLS(profile, "Rack.run", "/gems/rack-3.1.8/lib/rack.rb");
    assert_ranking(profile, RANK_BY_APP_LINE, "Cart#sum 3/3;");
    assert_ranking(profile, RANK_BY_LINE, "Cart#sum 2/3;Rack.run 2/2;");
}

static void a_required_path_is_one_row_in_every_release(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();

    ADD_CALLS(profile, "(require /srv/releases/7/app/order.rb)", "");
    ADD_CALLS(profile, "(require /srv/releases/8/app/order.rb)", "");
    ADD_CALLS(profile, "(require /srv/releases/8/app/cart.rb)", "");
    assert_ranking(profile, RANK_BY_METHOD,
                   "(require /srv/releases/7/app/order.rb) 2/2;"
                   "(require /srv/releases/8/app/cart.rb) 1/1;");
}

static void a_c_method_is_charged_to_its_callers_gem(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();
    const char *rack = "/gems/rack-3.1.8/lib/rack.rb";

    ADD_CALLS(profile, "String#gsub", FRAME_C_FILE, "Rack.escape", rack, "<main>", "app.rb");
    ADD_CALLS(profile, "String#gsub", FRAME_C_FILE, "<main>", "app.rb");
    ADD_CALLS(profile, FRAME_GC, "", "Rack.escape", rack, "<main>", "app.rb");
    assert_ranking(profile, RANK_BY_GEM, "(app) 1/3;rack 1/2;(garbage collection) 1/1;");
}

static void releases_line_up_and_namesakes_do_not(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();

    ADD_CALLS(profile, "Order#save", "/releases/1/order.rb", "Order#save", "/releases/1/order.rb");
    ADD_CALLS(profile, "Order#save", "/releases/2/order.rb");
    ADD_CALLS(profile, "<class:Base>", "/releases/1/jobs/base.rb");
    ADD_CALLS(profile, "<class:Base>", "/releases/2/jobs/base.rb");
    ADD_CALLS(profile, "<class:Base>", "/releases/2/mailers/base.rb");
    assert_ranking(profile, RANK_BY_METHOD, "<class:Base> 2/2;Order#save 2/2;<class:Base> 1/1;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gems_are_named_wherever_they_are),
        cmocka_unit_test(the_rest_is_ruby_or_the_app),
        cmocka_unit_test(a_launcher_is_not_the_app),
        cmocka_unit_test(a_load_is_charged_to_what_it_loads),
        cmocka_unit_test(gems_that_share_a_directory_keep_their_own_loads),
        cmocka_unit_test(a_line_is_one_row_whichever_block_ran_it),
        cmocka_unit_test(a_required_path_is_one_row_in_every_release),
        cmocka_unit_test(a_c_method_is_charged_to_its_callers_gem),
        cmocka_unit_test(releases_line_up_and_namesakes_do_not),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
