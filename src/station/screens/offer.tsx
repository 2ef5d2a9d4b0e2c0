import { type ChangeEvent, useState } from 'react';
import { normalizeMissionKey } from '../../contract/client.ts';
import type { RequestBody } from '../../contract/schemas.ts';
import { matchNoMessage } from '../api/invalidation.ts';
import { callApi, createIdempotencyKey } from '../api/session.ts';
import { DescriptionList, Panel, ScreenHeading } from '../components/layout.tsx';
import { CheckList } from '../components/mission/checks-panel.tsx';
import { ErrorNotice, QueryView, WarningNotice } from '../components/notices.tsx';
import { showToast } from '../components/shell/toast.tsx';
import { useApiQuery } from '../hooks/use-api-query.ts';
import { useDebouncedValue } from '../hooks/use-debounced-value.ts';
import { useFormMutation } from '../hooks/use-form-mutation.ts';
import { formatCount } from '../lib/format.ts';
import { getMissionHref, navigateTo } from '../lib/location.ts';
import { createStore } from '../lib/store.ts';

const EMPTY_FORM_VALUES = {
  intent: '',
  criteria: '',
  workspace: '',
  isolation: '',
  maxUsd: '',
  revisions: '',
  after: '',
  protect: '',
};
const CLAUSE_SYNTAX = `CHECK: file <path>
CHECK: contains <path> <needle>
CHECK: not-contains <path> <needle>
CHECK: contains-at-least <path> <N> <needle>
CHECK: run <command>`;

/** Stored outside the component, so that the draft survives navigation. */
const formValuesStore = createStore(EMPTY_FORM_VALUES);

function toOfferRequest({
  intent,
  criteria,
  workspace,
  isolation,
  maxUsd,
  revisions,
  after,
  protect,
}: typeof EMPTY_FORM_VALUES): RequestBody<'offer'> {
  const globs = protect.split('\n').flatMap((line) => line.trim() || []);
  return {
    intent,
    criteria,
    workspace: workspace.trim() || null,
    isolation: isolation === 'worktree' || isolation === 'none' ? isolation : null,
    maxUsd: maxUsd ? Number(maxUsd) : null,
    revisions: revisions ? Number(revisions) : null,
    after: normalizeMissionKey(after).toLowerCase() || null,
    protect: globs.length > 0 ? globs : null,
  };
}

function OfferPreview({ request }: { request: RequestBody<'offer'> }) {
  // The route requires an intent, so a placeholder lets the criteria be previewed first.
  const body = { ...request, intent: request.intent.trim() || '…' };
  const { data, error } = useApiQuery('preview', { body }, matchNoMessage);
  // The previous result stays until the next arrives, to avoid flicker. `keepPreviousData` would not keep an error.
  const [query, setQuery] = useState({ data, error });
  if ((data || error) && (data !== query.data || error !== query.error)) setQuery({ data, error });
  return (
    <Panel title="As xmesh parses it" aside={query.data && formatCount(query.data.checks.length, 'check')}>
      <QueryView query={query}>
        {({ checks, workspace, isolation, warnings }) => (
          <>
            <CheckList checks={checks} workspace={workspace} />
            {warnings.map((warning) => (
              <WarningNotice key={warning}>{warning}</WarningNotice>
            ))}
            <DescriptionList
              items={{
                Workspace: workspace ? <code>{workspace}</code> : 'a fresh directory',
                Filled: isolation === 'worktree' ? 'in a git worktree' : 'in place',
              }}
            />
          </>
        )}
      </QueryView>
    </Panel>
  );
}

function PreviewColumn() {
  const requestJson = useDebouncedValue(JSON.stringify(toOfferRequest(formValuesStore.useValue())));
  const isEmpty = requestJson === JSON.stringify(toOfferRequest(EMPTY_FORM_VALUES));
  return (
    <div className="stack preview-column">
      <div aria-live="polite">{!isEmpty && <OfferPreview request={JSON.parse(requestJson)} />}</div>
      <Panel title="The five clauses">
        <pre className="panel-body">{CLAUSE_SYNTAX}</pre>
      </Panel>
    </div>
  );
}

function OfferForm() {
  const fields = formValuesStore.useValue();
  const [idempotencyKey, setIdempotencyKey] = useState(createIdempotencyKey);
  const getFieldProps = (name: keyof typeof EMPTY_FORM_VALUES) => ({
    value: fields[name],
    onChange({ target }: ChangeEvent<HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement>) {
      formValuesStore.set({ ...fields, [name]: target.value });
      setIdempotencyKey(createIdempotencyKey());
    },
  });
  const { handleSubmit, isPending, error } = useFormMutation(async () => {
    const { key, warnings } = await callApi('offer', { body: toOfferRequest(fields), idempotencyKey });
    formValuesStore.set(EMPTY_FORM_VALUES);
    showToast(`${key} is offered.`, undefined, warnings);
    navigateTo(getMissionHref(key));
  });
  return (
    <form className="offer-form" onSubmit={handleSubmit}>
      <div className="panel form">
        <label>
          Intent <small>what is to be done</small>
          <textarea required rows={4} {...getFieldProps('intent')} />
        </label>
        <label>
          Criteria <small>prose for the critic, and CHECK clauses</small>
          <textarea
            className="code"
            rows={6}
            spellCheck={false}
            placeholder="CHECK: run npm test"
            {...getFieldProps('criteria')}
          />
        </label>
      </div>
      <PreviewColumn />
      <div className="panel form">
        <label>
          Workspace <small>an absolute path; a fresh directory if empty</small>
          <input className="code" autoCapitalize="off" {...getFieldProps('workspace')} />
        </label>
        <div className="fields">
          <label>
            Isolation
            <select {...getFieldProps('isolation')}>
              <option value="">automatic</option>
              <option value="worktree">git worktree</option>
              <option value="none">in place</option>
            </select>
          </label>
          <label>
            Cost cap, $<input type="number" min="0.01" step="any" placeholder="default" {...getFieldProps('maxUsd')} />
          </label>
          <label>
            Revisions
            <input type="number" min="0" max="5" placeholder="default" {...getFieldProps('revisions')} />
          </label>
          <label>
            Start after
            <input placeholder="mission-…" autoCapitalize="off" {...getFieldProps('after')} />
          </label>
        </div>
        <label>
          Protect <small>globs that the doer must not change, one a line</small>
          <textarea className="code" rows={2} {...getFieldProps('protect')} />
        </label>
        <ErrorNotice error={error} />
        <button type="submit" className="primary" disabled={isPending}>
          Offer mission
        </button>
      </div>
    </form>
  );
}

export const OfferScreen = () => (
  <>
    <ScreenHeading title="Offer a mission">
      A doer takes it, a critic reviews it, and end of day settles it.
    </ScreenHeading>
    <OfferForm />
  </>
);
