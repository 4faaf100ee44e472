"""The triggers that tell which jobs may start, whichever statement adds, moves or removes one.

The oldest job of a lane is its `head`. On Postgres, a head that no worker holds also gets a `ticket`: a job in
procrastinate's queue, which falls due with it. It goes when the job is claimed, and is replaced when the job changes.
Jobs behind a head have none, since procrastinate would read them all in each look for work.

On Postgres, whoever adds or removes a job must hold its conversation's lock, or a lane could be left with no head.
"""

import hashlib

from bot.store.schema import Tx

# Compared as a row, so that only the lanes' index can serve it: by `id`, Postgres might walk through other lanes.
_OLDEST = """(
    SELECT id FROM (
        SELECT id, conversation, lane FROM jobs WHERE (conversation, lane) >= ({row}.conversation, {row}.lane)
        ORDER BY conversation, lane, id LIMIT 1
    ) AS next WHERE conversation = {row}.conversation AND lane = {row}.lane
)"""
_OLDEST_NOW, _OLDEST_LEFT = _OLDEST.format(row="NEW"), _OLDEST.format(row="OLD")
_AFTER_INSERT = f"UPDATE jobs SET head = TRUE WHERE id = NEW.id AND id = {_OLDEST_NOW}"
_AFTER_DELETE = f"UPDATE jobs SET head = TRUE WHERE id = {_OLDEST_LEFT} AND NOT head"
_AFTER_MOVE = f"""
    UPDATE jobs SET head = NOT head
    WHERE conversation = NEW.conversation AND lane = NEW.lane AND head <> (id = {_OLDEST_NOW})"""

_SQLITE = (
    f"CREATE TRIGGER IF NOT EXISTS job_added AFTER INSERT ON jobs BEGIN {_AFTER_INSERT}; END",
    f"CREATE TRIGGER IF NOT EXISTS job_removed AFTER DELETE ON jobs WHEN OLD.head BEGIN {_AFTER_DELETE}; END",
    f"CREATE TRIGGER IF NOT EXISTS job_moved AFTER UPDATE OF conversation ON jobs BEGIN {_AFTER_MOVE}; END",
)

_POSTGRES = f"""
CREATE OR REPLACE FUNCTION planbot_issue_ticket() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        NEW.head := {_OLDEST_NOW} IS NULL;
    ELSIF OLD.ticket IS NOT NULL THEN
        DELETE FROM procrastinate_jobs WHERE id = OLD.ticket;
    END IF;
    NEW.ticket := NULL;
    IF NEW.head AND NEW.worker IS NULL THEN
        NEW.ticket := (procrastinate_defer_jobs_v1(ARRAY[ROW(
            left(encode(sha256(convert_to(NEW.route, 'UTF8')), 'hex'), 16), 'offer', 0, NULL, NULL,
            jsonb_build_object(
                'id', NEW.id, 'conversation', NEW.conversation, 'lane', NEW.lane,
                'person', NEW.person, 'stopped', NEW.stopped
            ),
            to_timestamp(nullif(NEW.due, 0))
        )]::procrastinate_job_to_defer_v1[]))[1];
    END IF;
    RETURN NEW;
END $$;

CREATE OR REPLACE FUNCTION planbot_find_head() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' THEN
        {_AFTER_MOVE};
        RETURN NULL;
    END IF;
    DELETE FROM procrastinate_jobs WHERE id = OLD.ticket;
    {_AFTER_DELETE};
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS job_changed ON jobs;
DROP TRIGGER IF EXISTS job_removed ON jobs;
DROP TRIGGER IF EXISTS job_moved ON jobs;
DELETE FROM procrastinate_jobs WHERE task_name = 'offer';
UPDATE jobs SET ticket = NULL WHERE ticket IS NOT NULL;
CREATE TRIGGER job_changed BEFORE INSERT OR UPDATE OF head, worker, due, stopped, conversation ON jobs
    FOR EACH ROW EXECUTE FUNCTION planbot_issue_ticket();
CREATE TRIGGER job_removed AFTER DELETE ON jobs FOR EACH ROW WHEN (OLD.head) EXECUTE FUNCTION planbot_find_head();
CREATE TRIGGER job_moved AFTER UPDATE OF conversation ON jobs FOR EACH ROW EXECUTE FUNCTION planbot_find_head();

-- Jobs from before the triggers get their tickets.
UPDATE jobs SET head = TRUE WHERE head;
"""

# With these, a look for work skips other routes' tickets, those that are due later, and those that are gone.
_ENGINE_TUNING = """
DROP INDEX procrastinate_jobs_queue_name_idx_v1;
CREATE INDEX planbot_tickets_due ON procrastinate_jobs (queue_name, scheduled_at) WHERE status = 'todo';
CREATE INDEX planbot_tickets_lock ON procrastinate_jobs (lock) WHERE lock IS NOT NULL;
ALTER TABLE procrastinate_jobs SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
"""


def install(tx: Tx) -> None:
    """After the tables have been made or migrated."""
    if tx.dialect.name == "sqlite":
        scripts = list(_SQLITE)
    elif tx.exec_driver_sql("SELECT to_regclass('procrastinate_jobs')").scalar():
        scripts = [_POSTGRES]
    else:
        from procrastinate.schema import SchemaManager

        scripts = [SchemaManager.get_schema(), _ENGINE_TUNING, _POSTGRES]
    for script in scripts:
        tx.exec_driver_sql(script, execution_options={"no_parameters": True})


def queue_name(route: str) -> str:
    """As the trigger makes it. It names a notification channel too, and a terminal's route can be too long for one."""
    return hashlib.sha256(route.encode()).hexdigest()[:16]
