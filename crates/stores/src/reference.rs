//! The options, as users read of them.

graphferry_connector::reference! {
    "stores";

    "Every store" {
        /// Requests under way at once
        "connections" = "16; for FTP, 4";
        /// The most that [reading](#reading) keeps on the local disk, from 128
        "spool_mib" = "A quarter of the free space, up to 16 GiB";
    }

    "s3, oss and gs" {
        /// Another host than the vendor's. It uses TLS unless it starts with `http://`
        "endpoint";
        /// S3 and OSS: the region. OSS needs this or `endpoint`
        "region";
        /// S3 and OSS: the keys. For GCS, `secret_key` is a service account's JSON
        "access_key", "secret_key", "session_token";
        /// GCS: a service account's key file
        "credentials_file";
        /// `true` reads a public bucket
        "anonymous" = "`false`";
    }

    "hdfs" {
        /// The folder of Hadoop's settings
        "conf_dir" = "`HADOOP_CONF_DIR`";
        /// Settings over those, as `NAME=VALUE;NAME=VALUE`
        "hadoop_conf";
        /// The Kerberos login: its name, and a file with its keys or its ticket
        "principal", "keytab", "ticket_cache";
    }

    "sftp and ftp" {
        /// SFTP: a private key, as a file or as its text
        "key_file", "secret_key";
        /// SFTP: that key's passphrase
        "key_password";
        /// SFTP: the file that lists the server's key
        "known_hosts" = "`~/.ssh/known_hosts` and `/etc/ssh/ssh_known_hosts`";
        /// SFTP: that key's fingerprint, `SHA256:…`, as `ssh-keygen -l` prints it
        "host_key";
        /// FTPS: the authorities to trust, as PEM
        "ca_file" = "The system's";
    }

    "http and https" {
        /// A bearer token
        "token";
        /// The server's own parameters. Those that sign the URL go in `secret_query`
        "query", "secret_query";
        /// The authorities to trust, as PEM
        "ca_file" = "The system's";
    }
}
