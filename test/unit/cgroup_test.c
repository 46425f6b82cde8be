#include "process/cgroup.h"
#include "unit.h"

#define ID    "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OUTER "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"

static void assert_parsed(const char *text, const char *container_id, const char *unit)
{
    struct cgroup cgroup = cgroup_parse(text);

    assert_string_equal(cgroup.container_id ? cgroup.container_id : "", container_id);
    assert_string_equal(cgroup.unit ? cgroup.unit : "", unit);
    cgroup_clear(&cgroup);
}

static void every_runtime_and_driver_gives_the_id(void **state G_GNUC_UNUSED)
{
    static const char *const paths[] = {
        "/docker/" ID,
        "/system.slice/docker-" ID ".scope",
        "/kubepods/burstable/pod12-34/" ID,
        "/kubepods/burstable/pod12-34/crio-" ID,
        "/kubepods.slice/kubepods-pod1_2.slice/cri-containerd-" ID ".scope",
        "/kubepods.slice/kubepods-pod1_2.slice/crio-" ID ".scope/container",
        "/system.slice/containerd.service/kubepods-pod1_2.slice:cri-containerd:" ID,
        "/../../pod12-34/" ID,
        "/system.slice/docker-" OUTER ".scope/kubelet.slice/cri-containerd-" ID ".scope",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_autofree char *v2 = g_strdup_printf("0::%s\n", paths[i]);
        g_autofree char *v1 = g_strdup_printf(
            "5:rdma:/\n4:cpu,cpuacct:%s\n1:name=systemd:%s\n0::/system.slice/containerd.service\n",
            paths[i], paths[i]);

        assert_parsed(v2, ID, "");
        assert_parsed(v1, ID, "");
    }
}

static void the_unit_is_the_innermost(void **state G_GNUC_UNUSED)
{
    assert_parsed("0::/system.slice/shop.service\n", "", "shop.service");
    assert_parsed("0::/system.slice/shop.service/workers\n", "", "shop.service");
    assert_parsed("0::/user.slice/user@1000.service/app.slice/a.service\n", "", "a.service");
    assert_parsed("0::/user.slice/user-1000.slice/session-3.scope\n", "", "session-3.scope");
    assert_parsed("3:pids:/user.slice/user@1.service\n1:name=systemd:/user@1.service/a.service\n",
                  "", "a.service");
    assert_parsed("0::/docker/" ID "/system.slice/shop.service\n", ID, "shop.service");
}

static void anything_else_gives_nothing(void **state G_GNUC_UNUSED)
{
    assert_parsed("", "", "");
    assert_parsed("0::/\nrubbish\n:\n", "", "");
    assert_parsed("0::/a" ID "\n", "", "");
    assert_parsed("0::/crio-conmon-" ID "\n", "", "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_runtime_and_driver_gives_the_id),
        cmocka_unit_test(the_unit_is_the_innermost),
        cmocka_unit_test(anything_else_gives_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
