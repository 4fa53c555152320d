//! The options, as users read of them.

graphferry_connector::reference! {
    "files";

    "Reading" {
        /// `csv`, `tsv`, `json`, `jsonl`, `parquet` or `orc`; [`excel` or `xml`](#workbooks-and-xml); or
        /// [`binary`](#any-file-as-bytes)
        "format" = "By extension";
        /// `true` reads each file as a tar archive, like a folder. Each member of a compressed one is unpacked from its
        /// start
        "tar" = "`false`";
        /// `gzip`, `zstd`, `bzip2`, `zip` or `none`. Only by this option: `xz`, `lzma`, `deflate`, `lz4`, `lzo`,
        /// `snappy`, `hadoop-lz4` and `hadoop-snappy`
        "compression" = "By extension";
        /// Regular expressions for the whole name of the files to read, and of the subfolders to enter or to leave out
        "name_pattern", "folder_pattern", "folder_exclude";
        /// With `label`, `true` reads an empty file or folder as a table with no rows
        "may_be_empty" = "`false`";
        /// The name of the source's one table
        "label" = "By file name";
        /// Such as `windows-1252`, `gbk` or `shift_jis`. A byte-order mark comes first
        "encoding" = "`utf-8`";
        /// Any text, `tab`, `space`, or a code such as `\x01`
        "delimiter" = "Detected";
        /// One character, or `none`
        "quote" = "`\"`";
        /// A character, usually `\`, that escapes quotes, delimiters and itself, and makes `\n`, `\r` and `\t`
        "escape" = "`none`";
        /// In place of `escape`: a character that escapes only a quote or itself, and only inside quotes
        "quote_escape";
        /// With `exact`, [reads as Spark does](#reading-exactly)
        "spark" = "`false`";
        /// `false` names the columns `column_1` and so on. Set to `true`, it accepts a header that looks like data.
        /// With `exact`, `optional` leaves out a first row that equals `columns`
        "header" = "`true`";
        /// A header for a file that has none, such as `~id,name,age:int`. With `header=true`, it replaces the file's. A
        /// last name `...` leaves out further columns, and with it or `exact` so does an empty name. For JSON, keys
        /// that are columns even if no record has them
        "columns";
        /// Types for some columns of a CSV header, such as `age:int,born:date`
        "types";
        /// CSV columns, such as `id,age`, in which an empty field rejects the row
        "required";
        /// `true` [guesses nothing](#reading-exactly), and turns `trim` and `infer` off
        "exact" = "`false`";
        /// `true` reads the fields that a row lacks as null, or drops those that it has too many. `empty` reads them as
        /// empty, or drops only empty ones
        "short_rows", "long_rows" = "`false`";
        /// `true` lets a quoted value hold single quote marks, except before a delimiter or line break
        "lazy_quotes" = "`false`";
        /// The most records to read of each CSV file
        "limit";
        /// The number of lines above the header
        "skip" = "Detected";
        /// The number of lines between the header and the rows
        "skip_after_header" = "`0`";
        /// `true` leaves out a last row that looks like totals or a note, and `false` reads it as data
        "footer";
        /// `true` reads rows of bare delimiters as nulls, and empty lines in a file of one column
        "empty_rows" = "`false`";
        /// Lines that start with this are left out
        "comment";
        /// Lines that this regular expression matches whole are left out, also in JSON Lines
        "skip_matching";
        /// `true` accepts any quoted line break, and `false` none
        "multiline";
        /// `false` keeps spaces around unquoted values
        "trim" = "`true`";
        /// Unquoted text that means null, such as `NULL` or `\N`
        "null";
        /// `true` reads a value the same with quotes as without, so `""` and a quoted `null` word are null
        "null_quoted" = "`false`";
        /// `text` reads an empty field of a string column as empty text
        "empty" = "`null`";
        /// `false` makes every untyped CSV column text
        "infer" = "`true`";
        /// `.` or `,`
        "decimal" = "Detected";
        /// `dmy`, `mdy`, a [Java pattern](dates.md) such as `dd.MM.yy`, or a strftime one such as `%d.%m.%y`
        "date_format" = "Detected";
        /// The [zone](dates.md#zones) of times that name none, in `timestamp` columns
        "time_zone" = "`UTC`";
        /// What separates the items of `Type[]`, and labels
        "list_separator" = "`;`";
        /// The key of the JSON array that holds the records, or `none` to read the object as one row
        "records" = "Detected";
        /// For `excel`: the name of the sheet
        "sheet" = "The first";
        /// For `xml`: the name of the elements that are records
        "row_tag";
        /// For `binary`: the most bytes of a row, up to 64 MiB. `all` gives each file one row
        "part_bytes" = "`1048576`";
    }

    "Writing" {
        /// `csv`, `tsv`, `json`, `jsonl`, `parquet`, `orc`, `excel`, `xml`, `binary`; for a stream also `table`
        "format" = "The extension, or `csv`";
        /// `gzip`, `zstd`, `bzip2`, `zip`, `lzo` (as `lzop` writes it), for the text formats. A stream cannot be `zip`
        "compression" = "The extension: `.gz`, `.zst`, `.bz2`, `.zip`";
        /// [Patterns](dates.md) for CSV and JSON; the last is also for timestamps
        "date_format", "time_format", "datetime_format" = "ISO 8601";
        /// The [zone](dates.md#zones) in which CSV and JSON show timestamps
        "time_zone" = "`UTC`";
        /// Any text, or `tab`
        "delimiter" = "`,`, or a tab for TSV";
        /// `false` leaves the header out
        "header" = "`true`";
        /// `minimal`, `all` or `none`. With `none`, a value that holds the delimiter or a line end rejects its row
        "quoting" = "`minimal`";
        /// The text of a null in CSV and TSV, such as `\N`
        "null" = "Nothing";
        /// Any text, or `crlf`; also for JSON Lines
        "line_end" = "A line feed";
        /// Such as `gbk` or `utf-16le`, for the text formats. A character that it lacks rejects its row
        "encoding" = "`utf-8`";
        /// The columns that make [folders](#partitions), with commas between
        "partition_by" = "None";
        /// `true` writes those columns into the files too
        "keep_partition_columns" = "`false`";
        /// For `excel`: the name of the sheet
        "sheet" = "`Sheet1`";
        /// For `xml`: the names of the outer element, and of each row's
        "root_tag", "row_tag" = "`rows`, `row`";
        /// For `xml`: `true` writes values as attributes, and not as children
        "attributes" = "`false`";
    }

    "Adding files to a folder" {
        /// A file's whole name. `{table}` is the table, `{run}` the run's name, `{part}` the file's number from 0, and
        /// `{now:PATTERN}` the local [time](dates.md). A file of that name is replaced
        "file_name";
        /// The most rows in a file. Files end between batches, so most have fewer
        "rows_per_file" = "No limit";
        /// Partitions in another form than `partition_by` gives, such as `{year}/m={month}`
        "folders";
        /// `false` gives a table without rows no file
        "empty_files" = "`true`";
        /// For all files that are in the folder or below it: `keep`, `refuse` to run, or `remove` them once the new
        /// ones are in place
        "others" = "`keep`";
        /// Limits `others` to the files in the folder itself whose names start so
        "others_prefix";
        /// `false` makes a missing folder an error
        "create" = "`true`";
    }
}
