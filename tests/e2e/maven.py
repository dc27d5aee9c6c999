"""Jars from Maven Central, fetched on first use and kept in the cache."""

from rig import cached, run


def jars(*artifacts):
    """The files of these artifacts, each given as group:name:version."""

    def fetch(directory, artifact):
        plugin = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy"
        options = (f"-Dartifact={artifact}", f"-DoutputDirectory={directory}")
        run("mvn", "-q", "-B", plugin, *options, cwd="/tmp", timeout=1800)

    directories = (
        cached("-".join(a.split(":")[1:]) + ".jar", lambda d, a=a: fetch(d, a)) for a in artifacts
    )
    return [next(directory.glob("*.jar")) for directory in directories]
