import logoUrl from '../../mark.svg';

export const Brand = () => (
  <span className="brand">
    <img src={logoUrl} alt="" width="22" height="22" /> xmesh
  </span>
);
