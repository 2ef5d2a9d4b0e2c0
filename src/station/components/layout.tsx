import type { ReactNode } from 'react';

type TitledProps = { title: string; aside?: ReactNode; children?: ReactNode };

export const ScreenHeading = ({ title, aside, children }: TitledProps) => (
  <header className="heading">
    <title>{`${title} · xmesh`}</title>
    <div>
      <h1>{title}</h1>
      {children && <p className="muted">{children}</p>}
    </div>
    {aside}
  </header>
);

export const Panel = ({ title, aside, children }: TitledProps) => (
  <section className="panel" aria-label={title}>
    <header>
      <h3>{title}</h3>
      {aside && <span className="muted">{aside}</span>}
    </header>
    {children}
  </section>
);

/** Renders label-value pairs, omitting those whose value is falsy. */
export const DescriptionList = ({ items }: { items: Record<string, ReactNode> }) => (
  <dl className="description-list">
    {Object.entries(items)
      .filter(([, value]) => value)
      .map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
  </dl>
);

/** A column whose name starts with `#` is numeric, and is right-aligned. */
export const DataTable = ({ columns, children }: { columns: string[]; children: ReactNode }) => (
  <table className="data-table">
    <thead>
      <tr>
        {columns.map((name) => (
          <th key={name} scope="col" className={name.startsWith('#') ? 'numeric' : undefined}>
            {name.replace('#', '')}
          </th>
        ))}
      </tr>
    </thead>
    <tbody>{children}</tbody>
  </table>
);
