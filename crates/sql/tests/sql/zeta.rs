use graphferry_model::{Error, Table};
use graphferry_sql::Expression;
use graphferry_sql::zeta::{Item, Select, View, select, substitute};

use crate::{batch, table, texts};

const ROW: &str = "7,Ada Byron,,117,1.5,2.675,12.3400,2021-04-08T13:34:45.235,2022-01-31,23:30:00,1687747869032,x";

fn people() -> Table {
    let header = "id:int,name:string,none:string,tiny:byte,f:float,d:double,money:string,at:datetime,day:date,\
                  clock:time,big:long,a.b:string";
    table("people", header)
}

fn translate(sql: &str) -> Result<Select, Error> {
    select(sql, &people().columns)
}

fn run(sql: &str) -> Result<String, Error> {
    // Transforms in a row pass their expressions through this.
    let expression = Expression::new(&substitute(sql, &|_| None)?, &people().columns)?;
    let values = expression.evaluate(&batch(&people(), &people(), &[ROW]));
    Ok(match values.errors.first() {
        Some(error) => format!("! {}", error.reason),
        None if values.array.is_null(0) => "null".to_owned(),
        None => format!("{} {}", expression.ty(), texts(&values.array)[0]),
    })
}

fn evaluate(sql: &str) -> Result<String, Error> {
    let Item::Column { sql, .. } = translate(&format!("select {sql} from people p"))?.items.remove(0) else { panic!() };
    run(&sql)
}

/// Lines of `expression => type and value`.
fn check(cases: &str) {
    let wrong = cases.lines().filter_map(|line| line.trim().split_once(" => ")).filter_map(|(sql, expected)| {
        let found = evaluate(sql).unwrap_or_else(|error| format!("refused: {}", error.message));
        (found != expected).then(|| format!("{sql} => {found}, and not {expected}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn text_functions() {
    check(
        r"
        ascii(name) => int 65
        bit_length('é') + octet_length('é') + char_length('é') => long 19
        char(98) => string b
        concat(name, none, id, f, 1e10, 100.0, clock) => string Ada Byron71.51.0E10100.023:30
        concat_ws(none, 'a', none, 'b') || concat_ws('-', id, day) => string ab7-2022-01-31
        hextoraw('00374e2d') || rawtohex('7中') || rawtohex(cast('7' as bytes)) => string 7中00374e2d37
        hextoraw('37') => ! `37` is not four hexadecimal digits for each character
        insert(name, 2, 2, '**') || insert(name, 99, 1, 'x') => string A** ByronAda Byron
        lcase(name) || ucase(name) || left(name, 2) || right(name, 2) => string ada byronADA BYRONAdon
        locate('a', 'banana', 3) => int 4
        instr('banana', 'a', -2) => int 4
        position('n', 'banana') + position('z' in none) => int 3
        lpad(id, 3, '0x') || rpad(name, 2) || lpad('a', 2) => string 007Ad a
        ltrim('**a*', '*') || rtrim('*a**', '*') || trim('*a*', '*') || trim(' b ') => string a**aab
        trim(leading '0' from '0070') => string 70
        repeat('ab', 2) || space(2) || replace(name, ' ') || replace('a', '', 'b') => string abab  AdaByrona
        soundex('Ashcraft') || soundex('Tymczak') || soundex('Pfister') || soundex('') => string A261T522P2360000
        substring(name, 1, 3) || substr(name, -2) || substring(name, 0, 1) => string AdaonA
        substring(name, 50) => null
        to_char(id) || to_char(at, 'yyyy-MM-dd') || to_char(id > 1) => string 72021-04-08true
        translate(name, 'aon', 'AO') => string AdA ByrOn
        concat_ws(';', split(name, ' '), array(none), array(1, id), 'z') => string Ada;Byron;1;7;z
        bit_length(cast('é' as binary)) + octet_length(cast('é' as bytes)) => long 18
        murmur64('hello world') => long 5998619086395760910
        length(uuid()) => long 36
        des_encrypt('1234567890', name) => string nC7+W6JUF+UBklAzCTwxPg==
        des_decrypt('1234567890', des_encrypt('1234567890', name)) => string Ada Byron
        des_encrypt('short', name) => ! a password for DES has at least 8 characters
        'it''''s \'' $1' => string it''s \' $1
        upper('$1') => string $1
        ",
    );
}

/// The sealed texts are OpenSSL's.
#[test]
fn digests_base64_and_aes() {
    check(
        "
        md5(name) => string c1375ae8411855374f46102392bc7a8b
        md5(cast(name as bytes)) = md5(name) and md5(none) is null => boolean true
        concat_ws(' ', to_base64('é'), to_base64(cast('é' as bytes)), to_base64(id), to_base64(none)) => string w6k= w6k= Nw==
        concat_ws(' ', to_base64('é', 'UTF-16'), to_base64('é', 'utf-16le'), to_base64('é', 'ISO-8859-1')) => string /v8A6Q== 6QA= 6Q==
        from_base64('w6k') || from_base64('//7pAA==', 'UTF-16') || from_base64('1tA=', 'GBK') => string éé中
        to_base64('中', 'ISO-8859-1') => ! ISO-8859-1 cannot hold `中`
        from_base64('6Q==') => ! `6Q==` is not the Base64 of text in UTF-8
        to_base64(name, 'x') => ! unknown character set `x`
        aes_encrypt(name, 'pass', '1234567890123456') => string dc7jMYtmGE07UpYC4JFFFw==
        aes_decrypt('QyW5p1UfyntsFLgCwGcBQg==', 'base64:a2tra2tra2tra2tra2tra2tra2tra2tra2tra2tra2s=', '1234567890123456') => string Ada Byron
        aes_decrypt('MTIzNDU2Nzg5MDEyMzQ1NnXO4zGLZhhNO1KWAuCRRRc=', 'pass') => string Ada Byron
        aes_decrypt(aes_encrypt(id, 'pass'), 'pass') => string 7
        aes_encrypt(id, 'pass') = aes_encrypt('7', 'pass') => boolean false
        aes_encrypt(none, 'pass') => null
        aes_decrypt('MTIzNDU2Nzg5MDEyMzQ1Ng==', 'pass') => ! the text was not encrypted with this key
        aes_encrypt(name, none) => ! a key for AES is a passphrase, or `base64:` and 16, 24 or 32 bytes
        aes_encrypt(name, 'pass', null) => ! a start vector for AES has 16 bytes
        ",
    );
}

#[test]
fn a_path_reaches_into_json() {
    check(
        r#"
        get_json_object('{"a": {"b.c": [1, "x\"y"]}}', '$.a[''b.c''][1]') => string x"y
        get_json_object('{"a": {"b": [1.50, "x \" y"], "a": true}}', '$["a"]') => string {"b":[1.50,"x \" y"],"a":true}
        get_json_object(' [123456789012345678901234567890]', '$[0]') => string 123456789012345678901234567890
        get_json_object('{"a": null}', '$.a') => null
        get_json_object('[1]', '$[1].a') => null
        get_json_object(name, '$') => null
        get_json_object('[1]', '$[*]') => ! `$[*]` is not `$` with steps such as `.key`, `['key']` and `[0]`
        "#,
    );
}

#[test]
fn regular_expressions_are_javas() {
    check(
        r#"
        regexp_replace('a WWw', 'w+', 'W', 'i') => string a W
        regexp_replace('ab', '(a)(b)', '$2_$10\$') => string b_a0$
        regexp_replace('1٣.', '\d|\Q.\E', '') => string ٣
        regexp_like(name, '^\p{Lower}') => boolean false
        regexp_like(name, '^\p{Lower}', 'i') => boolean true
        regexp_substr('2020-10-01', '\d{4}') => string 2020
        regexp_substr('2020-10-01', '(\d+)-?', 2, 2, null, 1) => string 10
        regexp_substr(name, 'z') => null
        split('a,,b,,', ',') => list<string> ["a","","b"]
        split('ab', '') => list<string> ["a","b"]
        regexp_like(name, '(') => refused: cannot use the regular expression `(`: unclosed group
        regexp_like(name, 'a', 'x') => refused: 'x' are not flags of `regexp_like`
        "#,
    );
    assert_eq!(run("java_replace(name, '[a-z]', '_', true)").unwrap(), "string A_a Byron");
    assert_eq!(run("java_split('a,b,,', ',', 2)").unwrap(), r#"list<string> ["a","b,,"]"#);
}

#[test]
fn numbers_keep_javas_types() {
    check(
        "
        id + 1 => int 8
        tiny + tiny => int 234
        -id / 2 => int -3
        f * 2 => double 3.0
        big % 1000 => long 32
        id / 0 => ! division by zero
        id * 2000000000 > 0 => ! overflow happened on: 7 * 2000000000
        abs(-10.3) => double 10.3
        mod(13, 5.4) => double 2.2
        mod(big, 10) => int 2
        mod(d, 2) => int 0
        ceil(13.2) + floor(-d) => int 11
        round(d, 2) => double 2.68
        round(-1250, -2) => int -1300
        trunc(d, 2) => double 2.67
        sign(-d) => int -1
        log(10, 1000) + log(2, 8) + ln(1) + log10(100) + sqrt(4) + power(2, 3) + exp(0) => double 19.0
        sin(0) + cos(0) + tan(0) + asin(0) + acos(1) + atan(0) + sinh(0) + cosh(0) + tanh(0) + atan2(0, 1) => double 2.0
        radians(180) = pi() and cot(1) > 0.64 and rand() < 1 => boolean true
        log(exp(2)) => double 2.0
        rand(42) => double 0.7275636800328681
        trim_scale(cast(money as decimal(8,4))) || trim_scale(100) || trim_scale(2.0) => string 12.341002
        array_max(array(1, id)) + array_min(array(3, 2)) => int 9
        ",
    );
}

#[test]
fn dates_and_times() {
    check(
        "
        dateadd(day, 1, 'MONTH') => date 2022-02-28
        dateadd(day, -1) => date 2022-01-30
        dateadd(day, 2, 'hour') => datetime 2022-01-31T02:00:00
        timestampadd(clock, 45, 'MINUTE') => time 00:15:00
        dateadd(dateadd(at, 2, 'YEAR'), 1, 'WEEK') => datetime 2023-04-15T13:34:45.235
        dateadd(at, 1, 'EON') => refused: unknown unit of time `eon`
        datediff(at, day) => long 298
        datediff(day, at, 'MONTH') => long -9
        datediff(at, dateadd(at, 25, 'MONTH'), 'YEAR') => long 2
        datediff(at, day, 'HOUR') => long 7138
        date_trunc(at, 'MONTH') => datetime 2021-04-01T00:00:00
        dayname(at) || monthname(day) => string ThursdayJanuary
        concat_ws(' ', year(at), quarter(at), month(at), week(at), day_of_year(at), day_of_month(at), day_of_week(at)) => string 2021 2 4 15 98 8 4
        hour(at) + minute(clock) + second(at) => int 88
        extract(MILLISECOND from at) => int 235
        extract(DAYOFWEEK from date '2027-01-03') + extract(DOW from date '2027-01-03') => int 7
        extract(HOUR from timestamptz '2025-05-21T17:57:40+08:00') + extract(HOUR from time '01:00:00') => int 18
        extract(EPOCH from timestamp '1970-01-02 00:00:01') => long 86401
        extract(CENTURY from at) => int 21
        formatdatetime(at, 'HH:mm:ss.S') => string 13:34:45.2
        to_date('2021-04-08', 'yyyy-MM-dd') => date 2021-04-08
        parsedatetime('2021-04-08T01:02', 'yyyy-MM-dd''T''HH:mm') => datetime 2021-04-08T01:02:00
        to_date('01:02', 'HH:mm') => time 01:02:00
        is_date('2021-13-08', 'yyyy-MM-dd') => boolean false
        case when is_date(name, 'yyyy') then to_date(name, 'yyyy') end => null
        from_unixtime(1672502400, 'yyyy-MM-dd HH', 'UTC+8') => string 2023-01-01 00
        current_date = cast(now() as date) and hour(current_time) = hour(current_timestamp) => boolean true
        ",
    );
}

#[test]
fn casts_conditions_and_names() {
    check(
        r#"
        cast(id as string) => string 7
        cast('5' as byte) => byte 5
        cast(d as float) => float 2.675
        cast(id as long) => long 7
        cast('12.341' as decimal(10,2)) => decimal(10,2) 12.35
        cast(20230625 as date) => date 2023-06-25
        cast(235109 as time) => time 23:51:09
        cast(at as time) => time 13:34:45.235
        second(cast(big as timestamp)) => int 9
        cast(1 as boolean) => boolean true
        try_cast(name as int) => null
        try_cast(name as decimal(5,1)) => null
        try_cast(20231345 as date) => null
        cast(id as geometry) => refused: cannot cast to `geometry`
        coalesce(none, 'x') || ifnull(nullif(name, 'Ada Byron'), 'y') => string xy
        multi_if(id > 7, 'a', id > 6, 'b', 'c') => string b
        case when tiny in (117) and name like 'A%n' and id between 1 and 7 then 1 else 0 end => int 1
        none != 'x' => boolean true
        array('a', 2, 3.12) => list<string> ["a","2","3.12"]
        array(lpad(id, 3, '0'), id) => list<string> ["007","7"]
        array(id, null) => list<int> [7,null]
        coalesce(null, lpad(id, 3, '0'), id) => string 007
        concat(ifnull(none, id > 1), coalesce(none, clock, f)) => string true23:30
        coalesce(nullif(id, 7), '8') => int 8
        concat(`NAME`, p.id, people.id, a.b) => string Ada Byron77x
        nmae => refused: unknown column `nmae`
        sum(id) => refused: unknown function `sum`
        left(name) => refused: `left` does not take 1 arguments
        "#,
    );
}

#[test]
fn vectors() {
    check(
        "
        vector_dims(array(f, 2)) => int 2
        vector_norm(array(3, 4)) => double 5.0
        inner_product(array(1, id), array(2, f)) => double 12.5
        l1_distance(array(1, 1), array(4, -3)) + l2_distance(array(1, 1), array(4, -3)) => double 12.0
        cosine_distance(array(3, 4), array(-3, -4)) + cosine_distance(array(0), array(1)) => double 3.0
        l2_distance(array(id), array(1, 2)) => ! one vector has 1 dimensions, and the other 2
        vector_norm(array(id, null)) => ! a vector cannot hold a null
        vector_normalize(array(3, 4)) => list<float> [0.6,0.8]
        vector_normalize(array(0)) => list<float> [0.0]
        vector_reduce(array(1, 2, id), 2, 'truncate') => list<float> [1.0,2.0]
        vector_reduce(array(id), 2, 'RANDOM_PROJECTION') => list<float> [7.0]
        ",
    );
    let ones = format!("array({})", ["1"; 200].join(","));
    // A projection keeps a length roughly; the sparse one times the root of the new size.
    for (method, length) in [("RANDOM_PROJECTION", "sqrt(200)"), ("SPARSE_RANDOM_PROJECTION", "sqrt(200 * 100)")] {
        let reduced = format!("vector_reduce({ones}, 100, '{method}')");
        check(&format!("vector_dims({reduced}) => int 100"));
        check(&format!("vector_norm({reduced}) / {length} between 0.8 and 1.2 => boolean true"));
        check(&format!("l1_distance({reduced}, {reduced}) => double 0.0"));
    }
}

#[test]
fn a_query_gives_columns_a_condition_and_views() {
    let column = |name: &str, sql: &str| Item::Column { name: name.into(), sql: sql.into() };
    let query = "select *, id as `the id`, p.name, id + 1 from people p \
                 lateral view outer explode(split(name, ' ')) as word where id > 1";
    let Select { items, condition, views } = translate(query).unwrap();
    assert_eq!(items[..3], [Item::All, column("the id", "\"id\""), column("name", "\"name\"")]);
    assert!(matches!(&items[3], Item::Column { name, .. } if name == "id + 1"));
    assert_eq!(run(&condition.unwrap()).unwrap(), "boolean true");
    let [View { list, name }] = &views[..] else { panic!("{views:?}") };
    assert_eq!((name.as_str(), run(list).unwrap().as_str()), ("word", r#"list<string> ["Ada","Byron"]"#));
    let without_name = substitute(list, &|_| Some("none".into())).unwrap();
    assert_eq!(run(&without_name).unwrap(), "list<string> [null]");
}

#[test]
fn what_spans_rows_or_has_no_end_is_refused() {
    for rest in ["a join b on true", "a group by id", "a order by id", "a limit 1", "(select 1)", "a union select 1"] {
        let error = translate(&format!("select id from {rest}")).unwrap_err();
        assert_eq!(error.message, "a Sql transform works on one row at a time");
    }
    let nested = (0..20).fold("name".to_owned(), |inner, _| format!("insert({inner}, 1, 1, 'x')"));
    assert_eq!(evaluate(&nested).unwrap_err().message, "the SQL is nested too deeply");
}
