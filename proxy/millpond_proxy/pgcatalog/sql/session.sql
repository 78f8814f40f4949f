-- The functions that concern the session and the server. `_login()` and `_session()` come from facts.py, and
-- `_request` from side_effects.py.

CREATE FUNCTION version() RETURNS text AS (_login()).version;
CREATE FUNCTION current_user() RETURNS name AS (_login()).user_name;
CREATE FUNCTION session_user() RETURNS name AS current_user();
CREATE FUNCTION current_role() RETURNS name AS current_user();
CREATE FUNCTION pg_backend_pid() RETURNS int4 AS (_session()).pid;
CREATE FUNCTION pg_postmaster_start_time() RETURNS timestamptz AS (_login()).server_start::TIMESTAMPTZ;
CREATE FUNCTION inet_client_addr() RETURNS text AS (_session()).client_address::VARCHAR;
CREATE FUNCTION inet_client_port() RETURNS int4 AS (_session()).client_port::INTEGER;

CREATE FUNCTION pg_my_temp_schema() RETURNS oid AS 13001;
CREATE FUNCTION pg_is_other_temp_schema(id oid) RETURNS bool AS false;
CREATE FUNCTION pg_is_in_recovery() RETURNS bool AS false;
CREATE FUNCTION pg_client_encoding() RETURNS name AS 'UTF8';
CREATE FUNCTION getdatabaseencoding() RETURNS name AS 'UTF8';
CREATE FUNCTION pg_encoding_to_char(code int4) RETURNS name AS
    CASE code WHEN 0 THEN 'SQL_ASCII' WHEN 6 THEN 'UTF8' ELSE '' END;
CREATE FUNCTION pg_char_to_encoding(encoding_name name) RETURNS int4 AS
    CASE upper(encoding_name) WHEN 'SQL_ASCII' THEN 0 WHEN 'UTF8' THEN 6 ELSE -1 END;

CREATE FUNCTION current_setting(setting_name text, may_be_missing bool := false) RETURNS text AS
    coalesce((SELECT _text FROM _setting_values WHERE _key = lower(setting_name)),
        if(may_be_missing, NULL, _fail('42704', 'unrecognized configuration parameter "' || setting_name || '"')));

CREATE VIEW _setting_values AS
FROM _shown_settings
UNION ALL
SELECT lower(name), value FROM duckdb_settings()
WHERE NOT _is_restricted() AND lower(name) NOT IN (SELECT _key FROM _shown_settings);

CREATE FUNCTION set_config(setting_name text, new_value text, is_local bool) RETURNS text AS
    _request((_session()).secret, 'set', [setting_name::VARCHAR, new_value::VARCHAR, is_local::BOOLEAN::VARCHAR]);

CREATE FUNCTION pg_notify(channel_name text, payload_text text) RETURNS text AS
    _request((_session()).secret, 'notify', [channel_name::VARCHAR, payload_text::VARCHAR]);

CREATE FUNCTION pg_listening_channels() RETURNS SETOF text AS
    _request((_session()).secret, 'channels', [''])::JSON::VARCHAR[];

CREATE FUNCTION pg_cancel_backend(process int4) RETURNS bool AS
    _request((_session()).secret, 'cancel', [process::INTEGER::VARCHAR])::BOOLEAN;

CREATE FUNCTION pg_terminate_backend(process int4, timeout int8 := 0) RETURNS bool AS
    _request((_session()).secret, 'terminate', [process::INTEGER::VARCHAR])::BOOLEAN;
